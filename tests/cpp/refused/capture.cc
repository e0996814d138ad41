// Expected: a formula cannot capture
#include "lanefold/define.h"

lanefold::Operator scaled(float scale) {
  return lanefold::compile(lanefold::elementwise<lanefold::kFloats>(
      "wrong", {"x"}, [scale](auto x) { return x * scale; }));
}
