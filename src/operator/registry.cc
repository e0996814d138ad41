#include "core/message.h"
#include "lanefold/lanefold.h"

namespace lanefold {

std::span<const Operator* const> operators() {
  return detail::made_once([] {
    return std::array{&ops::cdist(),   &ops::cdist_backward(),
                      &ops::pdist(),   &ops::pdist_backward(),
                      &ops::knn(),     &ops::knn_backward(),
                      &ops::softmin(), &ops::softmin_backward(),
                      &ops::hypot(),   &ops::abs(),
                      &ops::neg(),     &ops::cross(),
                      &ops::sum(),     &ops::vector_norm()};
  });
}

const Operator& find_operator(std::string_view name) {
  for (const Operator* op : operators()) {
    if (op->schema().name == name) return *op;
  }
  detail::fail<ValueError>("find_operator", "there is no operator '", name, "'");
}

}  // namespace lanefold
