// Expected: this operation needs a floating-point dtype
#include "lanefold/define.h"

LANEFOLD_OPERATOR(wrong, lanefold::elementwise<lanefold::kIntegers>("wrong", {"x"}, [](auto x) {
                    return sqrt(x);
                  }));
