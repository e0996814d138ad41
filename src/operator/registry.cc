#include "operator/registry.h"

#include "core/message.h"

namespace lanefold {
namespace {

constinit const detail::Registration* latest = nullptr;

}  // namespace

detail::Registration::Registration(Listing where, const Operator& (*function)())
    : listing(where), get(function), next(std::exchange(latest, this)) {}

std::span<const Operator* const> detail::registered(Listing listing) {
  return made_once([] {
    std::array<std::vector<const Operator*>, 2> lists;
    for (const Registration* entry = latest; entry != nullptr; entry = entry->next)
      lists[static_cast<int>(entry->listing)].push_back(&entry->get());
    for (auto& list : lists)
      std::ranges::sort(list, {}, [](const Operator* op) { return op->schema().name; });
    return lists;
  })[static_cast<int>(listing)];
}

std::span<const Operator* const> operators() { return registered(detail::Listing::kPublic); }

const Operator& find_operator(std::string_view name) {
  for (const Operator* op : operators()) {
    if (op->schema().name == name) return *op;
  }
  detail::fail<ValueError>("find_operator", "there is no operator '", name, "'");
}

}  // namespace lanefold
