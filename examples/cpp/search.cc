// Neighbours within a radius, and an Index.
#include <cstdio>

#include "lanefold/lanefold.h"

namespace lf = lanefold;

int main() {
  const float a[] = {0, 0};
  const float b[] = {6, 8, 3, 4, 0, 1};
  const lf::ConstView x1(a, {1, 2});
  const lf::ConstView x2(b, {3, 2});

  const lf::NeighbourRows within = lf::radius(x1, x2, 5);
  const lf::Index index(x2, {.method = lf::SearchMethod::kTree});
  const lf::Neighbours near = index.knn(x1, 4, {.max_distance = 2});

  const lf::PairGradients of_within =
      lf::radius_backward(within.dist, x1, x2, within.index, within.starts);
  const auto all = [](const lf::Tensor& tensor) { return tensor.values<int64_t>(); };
  std::printf("%zu points are within 5\n", all(within.index).size());
  const bool is_right = all(within.starts)[1] == 2 && all(within.index)[0] == 2 &&
                        all(within.index)[1] == 1 && all(near.index)[0] == 2 &&
                        all(near.index)[1] == -1 && all(index.radius(x1, 10).starts)[1] == 3 &&
                        of_within.x1.value().values<float>()[1] == -5;
  return is_right ? 0 : 1;
}
