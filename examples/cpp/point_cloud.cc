// The bonds of a crystal in a skewed cell, and an even sample of its atoms.
#include <cinttypes>
#include <cstdio>

#include "lanefold/lanefold.h"

namespace lf = lanefold;

int main() {
  // Graphene, in ångströms.
  const double atoms[] = {0, 0, 1.23, 0.71};
  const double vectors[] = {2.46, 0, 1.23, 2.13};
  const lf::ConstView x(atoms, {2, 2});

  const lf::Pairs bonds = lf::pairs(x, 1.5, "ijS", {.cell = lf::ConstView(vectors, {2, 2})});
  const lf::Neighbours sample = lf::farthest_points(x, 2, {.start = 1});

  std::printf("each atom has %" PRId64 " bonds\n", bonds.count / 2);
  const bool is_right = bonds.count == 6 && bonds.j.value().values<int64_t>()[0] == 1 &&
                        sample.index.values<int64_t>()[1] == 0;
  return is_right ? 0 : 1;
}
