// The consumer that keeps every pair, for a later pass to write.
#include "ops/search/search.h"

namespace lanefold::detail {
namespace {

class Keeper : public Consumer {
 public:
  using Consumer::Consumer;

  void take(Query& query) const override { query.shelf->keep(query); }
  void close(std::span<Query> queries, const HostOperands& /*operands*/) const override {
    for (Query& query : queries) {
      take(query);
      query.shelf->close(query);
    }
  }
};

}  // namespace

Planned plan_keeping(Call call, Consumer::Demand demand) {
  call.outputs.clear();
  demand.kept = Consumer::Demand::Kept::kFills;
  return plan_search(call, std::make_shared<Keeper>(demand), call.attribute<double>("r"));
}

}  // namespace lanefold::detail
