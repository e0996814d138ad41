#include "backend/cpu/search/exact.h"

#include "backend/cpu/backend.h"
#include "backend/cpu/search/offer_all.h"

namespace lanefold::detail::cpu {
namespace {

using Kernel = ExactKernels::Kernel;

// The copies of one side stay in the second-level cache.
constexpr int64_t kMostElements = int64_t{1} << 17;

Kernel plan_kernel(Kernel kernel, const Search& search, const SearchSteps& steps,
                   const Backend& backend) {
  const auto points = [&](Search::Operand operand, int64_t rows) {
    const TensorSpec spec(search.spec(operand).dtype, {kernel.batch, rows, search.features()});
    return Window{spec, Window::Role::kFixed, Window::Memory::kInput, operand};
  };
  const Dims shape = {kernel.batch, kernel.rows, kernel.columns};
  const auto slabs = std::make_shared<Slabs>(search.metric.name, shape);
  slabs->once([&](Script& script) {
    steps.distances(
        backend, script, points(Search::kQueries, kernel.rows),
        points(Search::kPoints, kernel.columns),
        {{compute_dtype(search.dtype), shape}, Window::Role::kFixed, Window::Memory::kOutput});
  });
  kernel.plan = slabs;
  return kernel;
}

// Those of the wanted sizes that differ once they are cut to `most`.
std::vector<int64_t> sizes_within(std::vector<int64_t> sizes, int64_t most) {
  for (int64_t& size : sizes) size = std::clamp<int64_t>(most, 1, size);
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes;
}

}  // namespace

ExactKernels::ExactKernels(const Search& search, const SearchSteps& steps, bool lists_pairs,
                           const Machine& machine)
    : features(search.features()),
      element_bytes{size_of(search.spec(Search::kQueries).dtype),
                    size_of(search.spec(Search::kPoints).dtype)},
      feature_strides{search.last_stride(Search::kQueries), search.last_stride(Search::kPoints)},
      is_double(search.dtype == DType::kFloat64),
      scan(scan_for(compute_dtype(search.dtype), machine.target)) {
  const CpuBackend backend = CpuBackend(search.op, {}, machine).alone();
  const int64_t room = power_of_two_within(kMostElements / std::max<int64_t>(features, 1));
  for (const int64_t rows : sizes_within({1, 16, 128}, std::min(room, search.clouds.rows))) {
    for (const int64_t columns : sizes_within({32, 512}, std::min(room, search.shape.from_end(1))))
      blocks.push_back(plan_kernel({1, rows, columns, nullptr}, search, steps, backend));
  }
  // A compiled kernel can give each lane its own row. A formula needs columns to fill the lanes.
  const int64_t width = search.metric.is_one_fold() ? 1 : std::min<int64_t>(room, 16);
  for (const int64_t pairs : sizes_within({16, 256}, room)) {
    if (lists_pairs)
      lists.push_back(plan_kernel({pairs / width, 1, width, nullptr}, search, steps, backend));
  }
  summary = blocks.back().plan->summary();
}

Exact::Exact(const ExactKernels& kernels, Arena& arena)
    : kernels_(kernels),
      row_bytes_{kernels.features * kernels.element_bytes[0],
                 kernels.features * kernels.element_bytes[1]} {
  std::array<int64_t, 4> most{};
  for (const auto* all : {&kernels.blocks, &kernels.lists}) {
    for (const auto& [batch, rows, columns, plan] : *all) {
      const std::array needs = {batch * rows, batch * columns, batch * rows * columns,
                                plan->workspace_bytes()};
      for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], needs[i]);
    }
  }
  for (const int side : {0, 1})
    rows_[side] = arena.take<std::byte>(saturating_mul(most[side], row_bytes_[side]));
  distances_ = bytes_of(arena.take<double>(most[2]));
  workspace_ = arena.take<std::byte>(most[3]);
  groups_ = arena.take<Group>(most[0]);
  columns_ = arena.take<int64_t>(most[1]);
}

void Exact::copy(int side, const std::byte* from, int64_t row_stride, int64_t place,
                 int64_t rows) const {
  const int64_t size = kernels_.element_bytes[side];
  std::byte* const to = rows_[side] + (place * row_bytes_[side]);
  if (row_bytes_[side] == 0) return;
  if (kernels_.feature_strides[side] == size && (rows == 1 || row_stride == row_bytes_[side])) {
    std::memcpy(to, from, rows * row_bytes_[side]);
    return;
  }
  copy_block({from, row_stride, kernels_.feature_strides[side]}, {to, row_bytes_[side], size}, rows,
             kernels_.features, size);
}

// Idle places repeat the last row, so they meet no value that a real pair does not.
void Exact::pad(int side, int64_t place, int64_t end) const {
  const int64_t bytes = row_bytes_[side];
  for (std::byte* to = rows_[side] + (place * bytes); place < end; ++place, to += bytes)
    std::memcpy(to, to - bytes, bytes);
}

void Exact::run(const Kernel& kernel, int64_t first_row, int64_t first_column) const {
  const RunContext::Inner inner;
  kernel.plan->run(
      {{rows_[0] + (first_row * row_bytes_[0]), rows_[1] + (first_column * row_bytes_[1])},
       {distances_},
       workspace_,
       {}});
}

void Exact::add(Query& query, const Source& points, int64_t column) {
  const Kernel& large = kernels_.lists.back();
  if (query.group >= used_ || groups_[query.group].query != &query ||
      groups_[query.group].count == large.columns) {
    if (used_ == large.batch) flush();
    groups_[query.group = used_++] = {&query, 0};
    copy(0, query.features, 0, query.group, 1);
  }
  const int64_t place = (query.group * large.columns) + groups_[query.group].count++;
  columns_[place] = column;
  copy(1, points.at(column, 0).data, 0, place, 1);
}

void Exact::flush() {
  if (used_ == 0) return;
  const Kernel& large = kernels_.lists.back();
  const Kernel& kernel = 2 * used_ > large.batch ? large : kernels_.lists.front();
  const int64_t width = kernel.columns;
  const int64_t padded = round_up(used_, kernel.batch);
  for (int64_t i = 0; i < used_; ++i) pad(1, (i * width) + groups_[i].count, (i + 1) * width);
  pad(0, used_, padded);
  pad(1, used_ * width, padded * width);
  for (int64_t first = 0; first < used_; first += kernel.batch) {
    run(kernel, first, first * width);
    for (int64_t i = first; i < std::min(used_, first + kernel.batch); ++i) {
      for (int64_t j = 0, at = (i - first) * width; j < groups_[i].count; ++j, ++at) {
        groups_[i].query->offer(kernels_.is_double ? reinterpret_cast<double*>(distances_)[at]
                                                   : reinterpret_cast<float*>(distances_)[at],
                                columns_[(i * width) + j]);
      }
    }
  }
  used_ = 0;
}

void Exact::in_blocks(int64_t all_rows, auto row_at, Range columns, auto copy_columns, auto visit) {
  flush();
  const auto kernel_for = [&](int64_t rows, int64_t count) -> const Kernel& {
    const int64_t narrow = kernels_.blocks.front().columns;
    const auto fits = [&](const Kernel& kernel) {
      return (kernel.rows == 1 || 4 * rows >= (kernel.rows > 16 ? 3 : 1) * kernel.rows) &&
             (kernel.columns == narrow || 2 * count > kernel.columns);
    };
    return *std::find_if(kernels_.blocks.rbegin(), kernels_.blocks.rend(), fits);
  };
  const int64_t room = kernels_.blocks.back().rows;
  for (int64_t first = 0; first < all_rows && columns.count > 0; first += room) {
    const int64_t rows = std::min(room, all_rows - first);
    for (int64_t i = 0; i < rows; ++i) copy(0, row_at(first + i), 0, i, 1);
    pad(0, rows, std::min(room, (2 * rows) + 16));
    for (Range piece{columns.first, 0}; piece.end() < columns.end();) {
      const int64_t left = columns.end() - piece.end();
      const int64_t width = kernel_for(1, left).columns;
      piece = {piece.end(), std::min(left, width)};
      copy_columns(piece);
      pad(1, piece.count, width);
      for (int64_t row = 0; row < rows;) {
        const Kernel& kernel = kernel_for(rows - row, left);
        // A last, short strip starts early enough to stay within the copied rows.
        const int64_t top = std::min(row, room - kernel.rows);
        run(kernel, top, 0);
        for (; row < std::min(rows, top + kernel.rows); ++row)
          visit(first + row, piece,
                distances_ + ((row - top) * width * (kernels_.is_double ? 8 : 4)));
      }
    }
  }
}

void Exact::add_all(std::span<Query*> queries, const Source& points, Range columns) {
  in_blocks(
      std::ssize(queries), [&](int64_t row) { return queries[row]->features; }, columns,
      [&](Range some) { copy(1, points.at(some.first, 0).data, points.row_stride, 0, some.count); },
      [&](int64_t row, Range some, const std::byte* found) {
        if (kernels_.is_double)
          offer_all(*queries[row], reinterpret_cast<const double*>(found), some, kernels_.scan);
        else
          offer_all(*queries[row], reinterpret_cast<const float*>(found), some, kernels_.scan);
      });
}

void Exact::measure(int64_t rows, const std::function<const std::byte*(int64_t)>& row_at,
                    std::span<const std::byte* const> columns, const Visit& visit) {
  const auto copy_columns = [&](Range some) {
    for (int64_t i = 0; i < some.count; ++i) copy(1, columns[some.first + i], 0, i, 1);
  };
  in_blocks(rows, std::cref(row_at), {0, std::ssize(columns)}, copy_columns, std::cref(visit));
}

}  // namespace lanefold::detail::cpu
