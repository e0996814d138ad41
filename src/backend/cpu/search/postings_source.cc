// A sweep adds up all of a query's postings, and then has the distance to every row.
//
// Where distances fall as the product u.v rises, few rows matter. A row's score is that product,
// less the row's offset if it has one. Quick scores are float32, and take the commonest columns
// from bytes, a vector of rows at a time. Their error has a bound, so a row whose quick score is
// further than twice that below the k-th best cannot be among the nearest. The others are measured.
//
// Where a high score is needed, the query's commonest columns are skipped: they add at most their
// norm times that of the longest row.
#include "backend/cpu/search/postings_source.h"

#include <bit>
#include <limits>

#include "backend/cpu/search/offer_all.h"

namespace lanefold::detail::cpu {

template <class T>
void deliver(const SearchJob& job, Query& query, const T* distances, Range columns) {
  if (!job.search.demand().fills_matrix) return offer_all(query, distances, columns, job.scan);
  const int64_t stride = job.search.last_stride(Search::kResults);
  std::byte* const to = query.results[0] + (columns.first * stride);
  for (int64_t i = 0; i < columns.count; ++i) write_at(to + (i * stride), distances[i]);
}

template <class T>
PostingsSource<T>::PostingsSource(const SearchRun& run, Arena& arena)
    : job_(run.job),
      metric_(job_.search.sparse_metric.value()),
      points_(*job_.search.sparse[Search::kPoints]),
      postings_(run.postings.get()),
      score_loop_(score_loop(job_.target)),
      sums_(arena.take<double>(points_.count())),
      quick_sums_(arena.take<float>(kBlockRows)),
      candidates_(arena.take<Candidate>(points_.count() + spatial::Postings::kRun)),
      best_{arena.take<double>(job_.most_kept())} {}

template <class T>
void PostingsSource<T>::find_terms() {
  terms_.clear();
  const auto* const entries = postings_->entries.data();
  for (int64_t i = 0; i < query_.size() && !std::isnan(query_.summary.own); ++i) {
    const int64_t list = postings_->list_of(query_.columns[i]);
    if (list < 0) continue;
    int64_t first = postings_->starts[list];
    int64_t end = postings_->starts[list + 1];
    const auto place_of = [entries, all = std::span(entries + first, entries + end)](int64_t row) {
      return std::to_address(
                 std::ranges::lower_bound(all, row, {}, &spatial::Postings::Entry::row)) -
             entries;
    };
    if (columns_.first > 0) first = place_of(columns_.first);
    if (columns_.end() < points_.count()) end = place_of(columns_.end());
    if (first < end) terms_.push_back({list, first, end, metric_.value_of(query_, i)});
  }
}

template <class T>
template <spatial::SparseMetric::Kind kKind>
void PostingsSource<T>::sweep(Query& query) {
  Metric metric = metric_;
  metric.kind = kKind;
  find_terms();
  for (const Term& term : terms_) {
    for (int64_t at = term.first; at < term.end; ++at)
      sums_[postings_->entries[at].row] += metric.term(term.value, postings_->values[at]);
    note_work(0, 4 * (term.end - term.first));
  }
  constexpr int64_t kPiece = 512;
  std::array<T, kPiece> distances;  // NOLINT(*-member-init)
  const bool is_long = metric.is_long(query_);
  for (const Range piece : columns_.pieces(kPiece)) {
    int64_t merged = 0;
    for (int64_t column = piece.first; column < piece.end(); ++column) {
      std::optional<double> found = metric.template from_sum<kKind>(
          std::exchange(sums_[column], 0), query_.summary.own, postings_->summaries[column].own);
      if (!found || (is_long && metric.is_long(points_[column]))) [[unlikely]] {
        found = metric_.measured_whole(query_, row_at(column));
        merged += query_.size() + points_[column].size();
      }
      distances[column - piece.first] = static_cast<T>(*found);
    }
    deliver(job_, query, distances.data(), piece);
    note_work(0, 8 * (piece.count + merged));
  }
}

// The columns that the query lacks add exact zeros, so this has the bits of a sweep.
template <class T>
double PostingsSource<T>::shared_sum(int32_t column) const {
  const Metric::Row row = row_at(column);
  const uint32_t* const lists = postings_->lists.data() + points_.starts[column];
  double sum = 0;
  for (int64_t i = 0; i < row.size(); ++i) sum += spread_[lists[i]] * metric_.value_of(row, i);
  return sum;
}

// The error covers the float32 sums, the levels, and the rounding of the distances themselves.
template <class T>
void PostingsSource<T>::start_scores(const Query& query) {
  const double own = query_.summary.own;
  const bool is_euclidean = metric_.kind == Metric::Kind::kSquares;
  error_ = real_of(query_.size() + 32) * 0x1p-22 *
           (is_euclidean ? own + postings_->most_own : std::sqrt(own * postings_->most_own));
  if (is_euclidean && postings_->offsets.empty())
    error_ += (postings_->most_own - postings_->least_own) / 2;
  std::ranges::sort(terms_, {}, [](const Term& term) { return term.end - term.first; });
  double squares = 0;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    term->rest = std::sqrt((squares += term->value * term->value) * postings_->most_own);
    term->at = term->first;
    term->dense = postings_->dense_column(term->list);
    if (term->dense != nullptr) error_ += std::abs(term->value) * term->dense->step / 2;
  }
  const double bound = std::isnan(query.bound.distance()) ? HUGE_VAL : query.bound.distance();
  if (is_euclidean)
    needed_ = (own + postings_->least_own - (metric_.root ? bound * bound : bound)) / 2;
  else
    needed_ = (metric_.kind == Metric::Kind::kCosine ? 1 : 0) - bound;
  needed_ -= error_;
  used_ = terms_;
  skipped_ = 0;
  listed_ = 0;
  best_.count = 0;
  worst_kept_ = HUGE_VAL;
}

// With no offsets, most rows tie at 0. They are never listed, and a query that needs them is swept.
template <class T>
float PostingsSource<T>::cut() const {
  return static_cast<float>(
      std::max<double>(needed_ - skipped_,
                       postings_->offsets.empty() ? std::numeric_limits<float>::min() : -0x1p100));
}

// Adds the entries of a block of rows, whose sums fit the first cache, and returns their count.
template <class T>
int64_t PostingsSource<T>::add_postings(int64_t first, int64_t end) {
  const auto* const entries = postings_->entries.data();
  float* const sums = quick_sums_;
  int64_t added = 0;
  dense_terms_.clear();
  for (Term& term : used_) {
    if (term.dense != nullptr) {
      dense_terms_.push_back(
          {term.dense->levels.data(), static_cast<float>(term.value * term.dense->step)});
      continue;
    }
    const auto value = static_cast<float>(term.value);
    const auto add = [&](spatial::Postings::Entry entry) {
      sums[entry.row - first] += value * entry.rounded;
    };
    int64_t at = term.from = term.at;
    for (; at + 4 <= term.end && entries[at + 3].row < end; at += 4) {
      __builtin_prefetch(bytes_of(entries + at) + (8 * kCacheLine));
      for (const int64_t i : {0, 1, 2, 3}) add(entries[at + i]);
    }
    for (; at < term.end && entries[at].row < end; ++at) add(entries[at]);
    added += (term.at = at) - term.from;
  }
  return added;
}

template <class T>
void PostingsSource<T>::prefetch(std::span<const Candidate> candidates) const {
  for (const auto [score, column] : candidates) {
    const int64_t start = points_.starts[column];
    __builtin_prefetch(&postings_->summaries[column]);
    for (const int64_t line : {0, 1})
      __builtin_prefetch(postings_->lists.data() + start + (16 * line));
    for (const int64_t line : {0, 1, 2})
      __builtin_prefetch(points_.values.data() + start + (8 * line));
    asm volatile("");  // Or GCC drops the whole call, as having no effect.
  }
}

// Lists those of the rows from the list's end to `end` that may matter, and raises the needed
// score.
template <class T>
void PostingsSource<T>::admit(const Query& query, const Candidate* end) {
  const std::span<const Candidate> found(candidates_ + listed_, end);
  if (skipped_ != 0) prefetch(found);
  for (auto [score, column] : found) {
    if (score + skipped_ < needed_ || column < columns_.first || column >= columns_.end() ||
        !query.meets(column))
      continue;
    if (skipped_ != 0) {
      const float offset = postings_->offsets.empty() ? 0 : postings_->offsets[column];
      score = static_cast<float>(shared_sum(column)) - offset;
      note_work(0, 4 * points_[column].size());
      if (score < needed_) continue;
    }
    candidates_[listed_++] = {score, column};
    if (job_.search.demand().seeks_nearest && -score < worst_kept_) {
      best_.add(-score, query.k, worst_kept_);
      needed_ = std::max(needed_, -worst_kept_ - (2 * error_));
    }
  }
}

// Each row that passes then needs its whole product, so the cut must stay at a cosine that few
// reach.
template <class T>
void PostingsSource<T>::skip_common_terms() {
  const double rare_cosine = job_.search.demand().seeks_nearest ? 0.6 : 0.4;
  const double room = needed_ - (rare_cosine * std::sqrt(query_.summary.own * postings_->most_own));
  for (; !used_.empty() && used_.back().rest <= room; used_ = used_.first(used_.size() - 1))
    skipped_ = used_.back().rest;
}

template <class T>
void PostingsSource<T>::list_candidates(const Query& query) {
  constexpr int64_t kRun = spatial::Postings::kRun;
  const auto* const entries = postings_->entries.data();
  const float* const offsets = postings_->offsets.empty() ? nullptr : postings_->offsets.data();
  for (int64_t next = columns_.first;;) {
    skip_common_terms();
    // Under a cut above 0, only rows that share a column can pass.
    int64_t first = cut() > 0 ? columns_.end() : next;
    for (const Term& term : used_) {
      if (term.at != term.end)
        first = std::min<int64_t>(first, term.dense != nullptr ? next : entries[term.at].row);
    }
    if (first >= columns_.end()) return;
    first = round_down(first, kRun);
    next = std::min(first + kBlockRows, round_up(columns_.end(), kRun));
    const int64_t added = add_postings(first, next);
    note_work(0, (8 * added) + ((next - first) * (1 + std::ssize(dense_terms_)) / 8));
    ScoreScan scan{first, next, quick_sums_, dense_terms_, offsets, cut()};
    Candidate* end = candidates_ + listed_;
    if (dense_terms_.empty() && offsets == nullptr && 24 * added < next - first) {
      for (const Term& term : used_) {
        for (const auto [row, rounded] : std::span(entries + term.from, entries + term.at)) {
          *end = {std::exchange(quick_sums_[row - first], 0), row};
          end += end->score >= scan.cut ? 1 : 0;
        }
      }
    } else {
      while (uint64_t bits = score_loop_(scan)) {
        for (; bits != 0; bits &= bits - 1) {
          const int lane = std::countr_zero(bits);
          *end++ = {scan.scores[lane], static_cast<int32_t>(scan.found + lane)};
        }
        // Rows that must be read wait for the block's end, so that they arrive together.
        if (skipped_ != 0) continue;
        admit(query, end);
        end = candidates_ + listed_;
        scan.cut = cut();
      }
    }
    admit(query, end);
  }
}

// False if the query needs a sweep. It has then been offered nothing.
template <class T>
bool PostingsSource<T>::prune(Query& query) {
  find_terms();
  start_scores(query);
  const auto lists_all = [&] {
    return needed_ > std::numeric_limits<float>::min() || !postings_->offsets.empty();
  };
  if (!job_.search.demand().seeks_nearest && !lists_all()) return false;
  for (const Term& term : terms_) spread_[term.list] = term.value;
  list_candidates(query);
  const Candidate* const end =
      std::remove_if(candidates_, candidates_ + listed_,
                     [&](Candidate candidate) { return candidate.score < needed_; });
  const std::span<const Candidate> candidates(candidates_, end);
  // Measuring a row costs as much as sweeping past a few dozen.
  const bool prunes = lists_all() && std::ssize(candidates) < 32 + (columns_.count / 8);
  if (prunes) {
    prefetch(candidates);
    for (const auto [score, column] : candidates) {
      query.offer(static_cast<T>(metric_.distance(query_, row_at(column), shared_sum(column))),
                  column);
      note_work(0, 8 * points_[column].size());
    }
  }
  for (const Term& term : terms_) spread_[term.list] = 0;
  return prunes;
}

template <class T>
void PostingsSource<T>::feed(QueryGroup& group, const Cloud& /*cloud*/, Range columns) {
  const bool may_prune = !postings_->lists.empty() && job_.search.method != SearchMethod::kBrute &&
                         !job_.search.demand().fills_matrix && columns.count >= 256;
  if (may_prune && spread_.empty()) {
    std::fill_n(quick_sums_, kBlockRows, 0);
    spread_.resize(postings_->columns.size());
  }
  for (Query& query : group.queries()) {
    const spatial::SparseRow row = (*job_.search.sparse[Search::kQueries])[query.row];
    const int64_t before =
        std::clamp<int64_t>(query.first_column - columns.first, 0, columns.count);
    columns_ = columns.piece(before, columns.count);
    query_ = {row, metric_.summary_of(row)};
    if (may_prune && spatial::Postings::fits_float(query_.summary.own) && prune(query)) continue;
    if (!std::exchange(is_clear_, true)) std::fill_n(sums_, points_.count(), 0);
    metric_.with_kind([&]<Metric::Kind kKind>() { sweep<kKind>(query); });
  }
  group.note_progress(0);
}

template class PostingsSource<float>;
template class PostingsSource<double>;
template void deliver(const SearchJob&, Query&, const float*, Range);
template void deliver(const SearchJob&, Query&, const double*, Range);

}  // namespace lanefold::detail::cpu
