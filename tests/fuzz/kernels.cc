#include "kernels.h"

#include <algorithm>
#include <cmath>

#include "clouds.h"
#include "draw_values.h"
#include "reference.h"
#include "tally.h"

namespace lanefold::fuzz {
namespace {

class KernelCall {
 public:
  explicit KernelCall(Choices& choices)
      : choices_(choices),
        type_(kTypes[choices.below(kFloatTypes)]),
        columns_(choices.pick({0, 1, 6, 33, 131})),
        exclude_self_(columns_ < 100 && choices.one_in(3)),
        rows_(exclude_self_ ? columns_ : choices.pick({0, 1, 5, 35})),
        features_(choices.pick({0, 1, 3, 3, 130})),
        width_(choices.pick({1, 2})),
        kernel_(choices.below(4)),
        method_(choices.pick({LF_AUTO, LF_AUTO, LF_BRUTE, LF_TREE, LF_TREE, LF_GRID})),
        clouds_(choices, {1, rows_, columns_}) {}

  void check() {
    ValueDrawer points(choices_, type_);
    const Held x1 = hold(choices_, type_, {1, rows_, features_}, points.draw(rows_ * features_));
    const Held x2 = hold(choices_, type_, {columns_, features_}, points.draw(columns_ * features_));
    const Held values = hold(choices_, type_, {columns_, width_},
                             ValueDrawer(choices_, type_).draw(columns_ * width_));
    const Held out = hold(choices_, type_, {1, rows_, width_}, {});
    const double scale = choices_.pick({1.0, 0.3, 7.0, 1e-6, 1e20, 0.0, HUGE_VAL});
    const Call call{"kernel_matmul", {x1.operand, x2.operand, values.operand}, {out.operand}};
    const std::vector<std::byte> before = out.memory.contents();
    const lf_status status = run({x1.tensor(), x2.tensor(), values.tensor(), out.tensor()}, scale);
    const bool is_valid =
        scale > 0 && scale < HUGE_VAL && can_serve() && (rows_ == 0 || clouds_.are_valid());
    // The points may need too large a grid.
    const bool may_refuse = !is_valid || method_ == LF_GRID;
    if (status == LF_OK ? !is_valid : status != LF_VALUE_ERROR || !may_refuse)
      report_finding(call, std::string("it was misjudged: ") + lf_last_error());
    if (!out.memory.gaps_are_untouched()) report_finding(call, "it wrote between elements");
    if (status != LF_OK) {
      if (out.memory.contents() != before) report_finding(call, "a refused run wrote something");
      return;
    }

    scale_ = type_.computed().rounded(scale);
    const std::array given = {x1.values(), x2.values(), values.values()};
    const std::vector<Real> results = out.values();
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      const Allowed allowed = allowed_sum(given, i / width_, i % width_);
      ++tally_of(call.op).values;
      tally_of(call.op).compared += allowed.promised ? 1 : 0;
      if (!allowed.admits(results[i], type_)) report_finding(call, "a sum is outside its bound");
    }
  }

 private:
  bool can_serve() const {
    if (method_ == LF_GRID) return kernel_ == 0 && features_ >= 1 && features_ <= 3;
    const bool has_pairs = rows_ != 0 && columns_ > (exclude_self_ ? 1 : 0);
    return method_ != LF_TREE || features_ <= 128 || !has_pairs;
  }

  lf_status run(const std::array<DLTensor, 4>& tensors, double scale) const {
    std::array<std::optional<DLTensor>, kTables> tables;
    std::vector<const DLTensor*> inputs = {tensors.data(), &tensors[1], &tensors[2], nullptr};
    for (size_t i = 0; i < kTables; ++i) {
      tables[i] = clouds_.tensor(i);
      inputs.push_back(tables[i] ? &*tables[i] : nullptr);
    }
    const DLTensor* const output = &tensors[3];
    const lf_operands operands{inputs.data(), inputs.size(), &output, 1};
    const std::array attributes = {integer("kernel", kernel_), real("lengthscale", scale),
                                   integer("exclude_self", exclude_self_ ? 1 : 0),
                                   integer("method", method_)};
    lf_plan* plan = nullptr;
    lf_status status =
        lf_plan_create("kernel_matmul", &operands, attributes.data(), attributes.size(), &plan);
    if (status != LF_OK) return status;
    size_t bytes = 0;
    lf_plan_workspace_size(plan, &bytes);
    std::vector<std::byte> workspace(bytes, std::byte{0xA5});
    status = lf_plan_run(plan, &operands, workspace.data(), bytes, nullptr);
    lf_plan_destroy(plan);
    return status;
  }

  Allowed allowed_sum(const std::array<std::vector<Real>, 3>& given, int64_t row,
                      int64_t place) const {
    const auto& [x1, x2, values] = given;
    const Type computed = type_.computed();
    Real sum = 0;
    Real slack = 0;
    Real size = 0;
    for (int64_t column = 0; column < columns_; ++column) {
      const Real value = values[(column * width_) + place];
      if (value == 0 || (exclude_self_ && column == row) || !clouds_.meet(row, column)) continue;
      Real square = 0;
      for (int64_t k = 0; k < features_; ++k)
        square += std::pow((x1[(row * features_) + k] - x2[(column * features_) + k]) / scale_, 2);
      if (std::isnan(square)) return Allowed::exactly(kNaN);
      const Real a = kernel_ == 0 ? square / 2 : std::sqrt(square * ((2 * kernel_) - 1));
      const Real factor = kernel_ < 2 ? 1 : 1 + a + (kernel_ == 3 ? a * a / 3 : 0);
      const Real entry = a > 2000 ? 0 : factor * std::exp(-a);
      sum += entry * value;
      size += std::abs(entry * value);
      // An entry below the normal range counts as 0.
      slack += (std::abs(value) * ((entry != 0 ? computed.tolerance() * entry * (1 + a) : 0) +
                                   (1e6L * computed.least_normal()))) +
               computed.spacing(0);
    }
    // Long rows are summed on slabs, where only terms that fit together are promised.
    if (!std::isfinite(sum) || !std::isfinite(slack) ||
        (features_ > 128 && size > computed.largest()))
      return Allowed::anything();
    return Allowed::near(sum, slack, type_);
  }

  Choices& choices_;
  Type type_;
  int64_t columns_;
  bool exclude_self_;
  int64_t rows_;
  int64_t features_;
  int64_t width_;
  int64_t kernel_;
  int64_t method_;
  HeldClouds clouds_;
  Real scale_ = 1;
};

}  // namespace

void try_kernel_matmul(Choices& choices) { KernelCall(choices).check(); }

}  // namespace lanefold::fuzz
