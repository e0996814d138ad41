// An Index that changes, a filter, and sparse rows.
#include <cstdio>

#include "lanefold/lanefold.h"

namespace lf = lanefold;

int main() {
  const float places[] = {0, 10, 20};
  const float more[] = {30};
  const float query[] = {29};
  const int64_t gone[] = {1};
  const int64_t some[] = {0, 1};

  lf::Index index(lf::ConstView(places, {3, 1}));
  index.remove(lf::ConstView(gone, {1}));
  const int64_t id = index.add(lf::ConstView(more, {1, 1}));
  const lf::ConstView x1(query, {1, 1});
  const lf::Neighbours allowed = index.knn(x1, 1, {.allowed = lf::ConstView(some, {2})});

  const float values[] = {3, 4};
  const int64_t columns[] = {7, 999'999};
  const int64_t starts[] = {0, 2, 2};
  const lf::ConstView rows =
      lf::sparse_rows({values, {2}}, {columns, {2}}, {starts, {3}}, 1'000'000);

  const float apart = lf::cdist(rows, rows).values<float>()[1];
  std::printf("The sparse rows are %g apart\n", apart);
  const bool is_right = id == 3 && index.size() == 3 && apart == 5 &&
                        index.knn(x1, 1).index.values<int64_t>()[0] == 3 &&
                        allowed.index.values<int64_t>()[0] == 0;
  return is_right ? 0 : 1;
}
