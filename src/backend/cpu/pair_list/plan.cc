// A list of pairs is one search that keeps them, of the points among themselves or among their
// periodic images, and then one pass that writes.
#include <limits>
#include <numeric>

#include "backend/cpu/backend.h"
#include "backend/cpu/pair_list/cells.h"
#include "backend/cpu/pair_list/writer.h"
#include "schedule/cloud_tables.h"

namespace lanefold::detail::cpu {
namespace {

using spatial::Images;

// Images are float64. This is the largest of their distances that is within r once it is rounded.
double reach_of(const PairList& list) {
  if (list.dtype == DType::kFloat64 || std::isinf(list.limit)) return list.limit;
  const auto limit = static_cast<float>(list.limit);
  const double next =
      std::nextafter(limit, limit < std::numeric_limits<float>::max() ? INFINITY : limit);
  return std::max(std::nextafter((limit + next) / 2, 0.0), list.limit);
}

class Lister {
 public:
  Lister(std::string_view op, PairList list, const CpuBackend& backend)
      : op_(op), list_(std::move(list)), backend_(backend) {
    const TensorSpec points =
        list_.has_cell() ? TensorSpec(DType::kFloat64, list_.points().shape) : list_.points();
    const OptionalSpec& offsets = list_.inputs[PairList::kOffsets];
    among_ = {{points, points, {}, {}, offsets, offsets}, list_.r, true};
    // With a cell this plan only describes the search, whose size depends on the data.
    open_ = list_.plan_keeping(among_, {.only_later = list_.half});
    const std::string method = open_->summary().method;
    // A screen's order depends on the threads, and with many features so does the choice of a tree.
    sorts_ = list_.features() > 16 || (method != "tree" && method != "brute");
    const DType computed = list_.has_cell() ? DType::kFloat64 : compute_dtype(list_.dtype);
    sizes_.distance = list_.outputs[PairList::kDistances] ? size_of(computed) : 0;
    for (const OptionalSpec& spec : std::span(list_.outputs).subspan(PairList::kRows)) {
      if (spec) sizes_.result += size_of(spec->dtype) * (spec->rank() == 2 ? list_.features() : 1);
    }
  }

  Outline outline() const {
    return {open_->summary(), list_.has_cell() ? 0 : open_->workspace_bytes(), open_->pairs()};
  }

  void run(const RunArgs& args) const {
    KeptPairs own;
    RunOptions options = args.options;
    KeptPairs& kept = *(options.kept = options.kept != nullptr ? options.kept : &own);
    if (!kept.is_whole()) {
      const void* const points = args.inputs[PairList::kPoints];
      const void* const offsets = args.inputs[PairList::kOffsets];
      if (const OptionalSpec& spec = list_.inputs[PairList::kOffsets])
        TableEntries{op_, "offsets", *spec, bytes_of(offsets)}.check_rising(list_.rows(),
                                                                            "rows of x");
      if (list_.has_cell())
        find_among_images(args, options);
      else
        find(*open_, among_,
             {{points, points, nullptr, nullptr, offsets, offsets}, {}, args.workspace, options},
             0);
      // A caller who keeps the pairs is about to allocate the results.
      if (&kept != &own) backend_.require_room(kept.total(), sizes_.result);
    }
    write_pairs(list_, kept, sorts_, args, backend_.machine());
  }

 private:
  int64_t pair_bytes() const { return 4 + sizes_.distance + sizes_.result; }

  // If the first rows suggest that the pairs will not fit, they are counted, which is quick. The
  // search finds `selves` that are no pairs.
  void find(const Executable& search, const PairList::Among& among, const RunArgs& args,
            int64_t selves) const {
    KeptPairs& kept = *args.options.kept;
    kept.start(list_.rows(), sizes_);
    search.run(args);
    if (kept.finish()) return;
    const Planned counting = list_.plan_counts(among);
    std::vector<int64_t> counts(list_.rows());
    counting->run({args.inputs,
                   {counts.data()},
                   backend_.scratch(counting->workspace_bytes()).get(),
                   args.options});
    const int64_t total =
        (std::reduce(counts.begin(), counts.end()) - selves) / (list_.half ? 2 : 1);
    backend_.require_room(total, pair_bytes());
    kept.start(list_.rows(), sizes_, true);
    search.run(args);
    if (!kept.finish()) fail<MemoryError>(op_, "cannot allocate the ", total, " pairs within r");
  }

  void find_among_images(const RunArgs& args, const RunOptions& options) const {
    const double reach = reach_of(list_);
    const Images& images = *(options.kept->images = std::make_unique<const Images>(
                                 find_images(op_, list_, args, reach, pair_bytes(), backend_)));
    if (list_.outputs[PairList::kShifts] && !images.shifts_fit)
      fail<ValueError>(op_, "the points lie too many cells apart for a shift to be an int32");
    PairList::Among among{among_.inputs, reach, false};
    among.inputs[1] = TensorSpec(DType::kFloat64, {std::ssize(images.images), images.features});
    if (among.inputs[5]) among.inputs[5] = TensorSpec(DType::kInt64, {list_.clouds() + 1});
    const Planned search = list_.plan_keeping(
        among, {.own_columns = images.own_columns.data(), .only_later = list_.half});
    const int64_t finite = list_.rows() - std::ranges::count(images.own_columns, -1);
    find(*search, among,
         {{images.rows.data(), images.columns.data(), nullptr, nullptr,
           args.inputs[PairList::kOffsets], images.cloud_starts.data()},
          {},
          backend_.scratch(search->workspace_bytes()).get(),
          options},
         finite);
  }

  std::string_view op_;
  PairList list_;
  const CpuBackend& backend_;
  PairList::Among among_{};
  std::shared_ptr<const Executable> open_;
  bool sorts_;
  KeptPairs::Sizes sizes_{};
};

}  // namespace

Planned CpuBackend::pair_list(const PairList& list) const {
  const Lister lister(op_, list, *this);
  return planned(lister.outline(), [lister](const RunArgs& args) { lister.run(args); });
}

}  // namespace lanefold::detail::cpu
