#include "backend/cpu/contraction/spread.h"

#include <cstring>

#include "backend/cpu/map/run_map.h"

namespace lanefold::detail::cpu {

bool Spread::can_serve(const Contraction& whole) {
  const double sums = real_of(whole.batch.size()) * real_of(whole.rows) * real_of(whole.columns) *
                      real_of(whole.sums() * ceil_div(whole.depth, kSumBlock));
  return whole.depth >= 2 * kSumBlock && whole.row_sums == 0 && !whole.is_masked &&
         whole.batch.rank() + 2 <= kMaxRank && sums > 0 && sums <= 1 << 20;
}

Spread::Spread(const Contraction& whole) : whole_(whole), results_(whole.batch) {
  Axes<kMaxStepOperands>::Offsets strides{};
  std::ranges::transform(whole.strides, strides.begin(), &Contraction::Strides::row);
  results_.push(whole.rows, strides);
  std::ranges::transform(whole.strides, strides.begin(), &Contraction::Strides::column);
  results_.push(whole.columns, strides);
}

Contraction Spread::over(int64_t count, int64_t depth) const {
  Contraction part = whole_;
  part.rows = 1;
  part.columns = count;
  part.depth = depth;
  part.batch = {};
  int64_t dense_stride = block_bytes();
  for (int axis = 0; axis < results_.rank(); ++axis) {
    auto strides = results_.strides(axis);
    dense_stride /= results_.extent(axis);
    std::fill_n(strides.begin() + part.inputs(), part.sums(), dense_stride);
    part.batch.push(results_.extent(axis), strides);
  }
  for (int i = 0; i < part.inputs(); ++i) {
    const bool is_cell = part.roles[i] == Contraction::kCell;
    const int64_t step = is_cell ? 0 : part.strides[i].depth;
    part.roles[i] = is_cell ? Contraction::kCell : Contraction::kColumn;
    part.strides[i] = {0, kSumBlock * step, step};
  }
  std::fill_n(part.strides.begin() + part.inputs(), part.sums(),
              Contraction::Strides{0, block_bytes(), 0});
  return part;
}

// A level of the tree at a time. The totals land in the first block.
void Spread::merge(const MapKernel& kernel, std::byte* sums) const {
  for (int64_t apart = 1; apart < block_count(); apart *= 2) {
    const Tile<std::byte> earlier{sums, 2 * apart * block_bytes()};
    run_map(kernel, nullptr, ceil_div(block_count() - apart, 2 * apart), results_.size(), earlier,
            earlier.at(0, apart * block_bytes()), earlier);
  }
}

Planned Spread::plan(Planned of_blocks, Planned of_rest, Merges merges) const {
  const int64_t sum_bytes = block_count() * block_bytes();
  const int64_t kept = round_up(whole_.sums() * sum_bytes, kCacheLine);
  Outline outline{of_blocks->summary(),
                  kept + std::max(of_blocks->workspace_bytes(), of_rest->workspace_bytes())};
  return planned(std::move(outline), [*this, sum_bytes, kept, of_blocks = std::move(of_blocks),
                                      of_rest = std::move(of_rest),
                                      merges = std::move(merges)](const RunArgs& args) {
    const int inputs = whole_.inputs();
    const auto run_from = [&](const Executable& part, int64_t block) {
      std::array<const void*, kMaxStepOperands> from{};
      std::array<void*, kMaxStepOperands> to{};
      for (int i = 0; i < inputs; ++i) {
        const int64_t step = whole_.roles[i] == Contraction::kCell ? 0 : whole_.strides[i].depth;
        from[i] = bytes_of(args.inputs[i]) + (block * kSumBlock * step);
      }
      for (int sum = 0; sum < whole_.sums(); ++sum)
        to[sum] = args.workspace + (sum * sum_bytes) + (block * block_bytes());
      part.run({std::span(from).first(inputs), std::span(to).first(whole_.sums()),
                args.workspace + kept, args.options});
    };
    run_from(*of_blocks, 0);
    if (whole_.depth % kSumBlock != 0) run_from(*of_rest, block_count() - 1);
    const int64_t size = size_of(whole_.dtype);
    for (int sum = 0; sum < whole_.sums(); ++sum) {
      std::byte* const totals = args.workspace + (sum * sum_bytes);
      merge(merges[sum]->kernel, totals);
      for (int64_t i = 0; i < results_.size(); ++i)
        std::memcpy(bytes_of(args.outputs[sum]) + results_.offset(i, inputs + sum),
                    totals + (i * size), size);
    }
  });
}

}  // namespace lanefold::detail::cpu
