// Expected: the formula needs one `auto` argument for each input and each parameter
#include "lanefold/define.h"

LANEFOLD_OPERATOR(wrong, lanefold::elementwise<lanefold::kFloats>("wrong", {"x", "y"},
                                                                  [](auto x) { return -x; }));
