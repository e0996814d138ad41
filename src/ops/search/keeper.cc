// The consumer that keeps every pair, for a later pass to write.
#include "ops/search/search.h"

namespace lanefold::detail {
namespace {

class Keeper : public Consumer {
 public:
  explicit Keeper(PairFilter filter)
      : Consumer({.kept = Demand::Kept::kFills}), filter_(std::move(filter)) {}

  void take(Query& query) const override {
    if (filter_) filter_(query);
    query.shelf->keep(query);
  }
  void close(std::span<Query> queries, const HostOperands& /*operands*/) const override {
    for (Query& query : queries) {
      take(query);
      query.shelf->close(query);
    }
  }

 private:
  PairFilter filter_;
};

}  // namespace

Planned plan_keeping(Call call, PairFilter filter) {
  call.outputs.clear();
  return plan_search(call, std::make_shared<Keeper>(std::move(filter)),
                     call.attribute<double>("r"));
}

}  // namespace lanefold::detail
