// Three clusterings of five points on a line.
#include <cstdio>

#include "lanefold/lanefold.h"

namespace lf = lanefold;

int main() {
  const float line[] = {0, 1, 2, 10, 11};
  const lf::ConstView x(line, {5, 1});

  const lf::SpanningTree tree = lf::spanning_tree(x);
  const lf::DenseClusters dense = lf::dbscan(x, 1.5, {.min_samples = 3});
  const lf::Means means = lf::kmeans(x, lf::ConstView(line, {2, 1}));

  std::printf("the widest gap is %g, and the inertia %g\n", tree.dist.values<float>()[3],
              means.inertia);
  const bool is_right = tree.dist.values<float>()[3] == 8 && means.inertia == 2.5 &&
                        dense.labels.values<int64_t>()[4] == -1;
  return is_right ? 0 : 1;
}
