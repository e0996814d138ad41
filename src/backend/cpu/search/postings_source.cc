// A sweep adds up all of a query's postings, and then has the distance to every row.
//
// Where distances fall as the product u.v rises, a row matters only if that reaches some value. If
// this is above 0, the query's commonest columns are skipped: they add at most their norm times
// that of the longest row. A row whose product over the other columns comes near enough gets its
// whole product, and is measured if that is enough. Those products are float32, and a margin covers
// their rounding.
#include "backend/cpu/search/postings_source.h"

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
      scan_(scan_for(DType::kFloat32, job_.target)),
      sums_(arena.take<double>(points_.count())),
      products_(arena.take<float>(kBlockRows)),
      candidates_(arena.take<Candidate>(points_.count() + 1)),
      offered_(arena.take<uint32_t>(points_.count())) {}

template <class T>
void PostingsSource<T>::find_terms(Range columns) {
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
    if (columns.first > 0) first = place_of(columns.first);
    if (columns.end() < points_.count()) end = place_of(columns.end());
    if (first < end) terms_.push_back({list, first, end, metric_.value_of(query_, i), 0});
  }
}

template <class T>
template <spatial::SparseMetric::Kind kKind>
void PostingsSource<T>::sweep(Query& query, Range columns) {
  Metric metric = metric_;
  metric.kind = kKind;
  find_terms(columns);
  for (const Term& term : terms_) {
    for (int64_t at = term.first; at < term.end; ++at)
      sums_[postings_->entries[at].row] += metric.term(term.value, postings_->values[at]);
    note_work(0, 4 * (term.end - term.first));
  }
  constexpr int64_t kPiece = 512;
  std::array<T, kPiece> distances;  // NOLINT(*-member-init)
  const bool is_long = metric.is_long(query_);
  for (int64_t done = 0; done < columns.count; done += kPiece) {
    const Range piece = columns.piece(done, kPiece);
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

// No pair matters whose quick product is below this. It is NaN while every pair does.
template <class T>
double PostingsSource<T>::needed_product(const Query& query) const {
  const double own = query_.summary.own;
  const double bound = query.bound.distance();
  const double reach = bound + (0x1p-20 * std::abs(bound));
  const double margin =
      real_of(query_.size() + 16) * 0x1p-22 * std::sqrt(own * postings_->most_own);
  if (metric_.kind == Metric::Kind::kCosine) return 1 - reach - margin;
  if (metric_.kind == Metric::Kind::kInner) return -reach - margin;
  const double squares = metric_.root ? reach * reach : reach;
  return ((((own + postings_->least_own) * (1 - 0x1p-20)) - squares) / 2) - margin;
}

// Adds up the terms' next block of rows, whose products fit the first cache, and lists the rows
// that reach `cut`, which is above 0. False if there is no such block.
template <class T>
bool PostingsSource<T>::gather(std::span<Term> terms, float cut) {
  const auto* const entries = postings_->entries.data();
  int64_t first = points_.count();
  for (const Term& term : terms)
    first = term.at != term.end ? std::min<int64_t>(first, entries[term.at].row) : first;
  const int64_t count = std::min(kBlockRows, points_.count() - first);
  // They are negated, since the scan looks for small values.
  float* const products = products_;
  int64_t added = 0;
  for (Term& term : terms) {
    const auto value = static_cast<float>(term.value);
    const auto add = [&](spatial::Postings::Entry entry) {
      products[entry.row - first] -= value * entry.rounded;
    };
    int64_t at = term.from = term.at;
    for (; at + 4 <= term.end && entries[at + 3].row < first + count; at += 4) {
      __builtin_prefetch(bytes_of(entries + at) + (8 * kCacheLine));
      for (const int64_t i : {0, 1, 2, 3}) add(entries[at + i]);
    }
    for (; at < term.end && entries[at].row < first + count; ++at) add(entries[at]);
    added += (term.at = at) - term.from;
  }
  note_work(0, 8 * (added + std::ssize(terms)));
  Candidate* last = candidates_ + listed_;
  if (24 * added > count) {
    const double limit = std::nextafter(-cut, 0.0F);
    for (int64_t i = 0; (i = scan_(products, i, count, limit)) < count; ++i)
      *last++ = {-products[i], static_cast<int32_t>(first + i)};
    std::fill_n(products, count, 0);
  } else {
    for (const Term& term : terms) {
      for (const auto [row, rounded] : std::span(entries + term.from, entries + term.at)) {
        *last = {-std::exchange(products[row - first], 0), row};
        last += last->product >= cut ? 1 : 0;
      }
    }
  }
  listed_ = last - candidates_;
  return count != 0;
}

template <class T>
void PostingsSource<T>::prefetch(std::span<const Candidate> candidates) const {
  for (const Candidate& candidate : candidates) {
    const std::byte* const row = bytes_of(&postings_->by_row[points_.starts[candidate.column]]);
    for (const int64_t line : {0, 1, 2}) __builtin_prefetch(row + (line * kCacheLine));
    asm volatile("");  // Or GCC drops the whole call, as having no effect.
  }
}

template <class T>
float PostingsSource<T>::quick_product(int32_t column) const {
  const auto* const entries = postings_->by_row.data();
  float product = 0;
  for (const auto [list, rounded] :
       std::span(entries + points_.starts[column], entries + points_.starts[column + 1]))
    product += spread_[list] * rounded;
  return product;
}

template <class T>
void PostingsSource<T>::offer(Query& query, int32_t column) {
  if (std::exchange(offered_[column], number_) == number_) return;
  query.offer(static_cast<T>(metric_.distance(query_, row_at(column))), column);
  note_work(0, 8 * query_.size());
}

// The most promising give the others a bound to meet.
template <class T>
void PostingsSource<T>::offer_best(Query& query, std::span<Term> terms) {
  for (Term& term : terms) term.at = term.first;
  while (gather(terms, std::numeric_limits<float>::min())) {
  }
  std::span candidates(candidates_, std::exchange(listed_, 0));
  const auto keep_best = [&](int64_t count) {
    count = std::min<int64_t>(count, std::ssize(candidates));
    std::ranges::nth_element(candidates, candidates.begin() + count, std::greater(),
                             &Candidate::product);
    candidates = candidates.first(count);
  };
  const auto hidden = std::ranges::partition(
      candidates, [&](Candidate candidate) { return query.meets(candidate.column); });
  candidates = candidates.first(candidates.size() - hidden.size());
  keep_best(4 * query.k);
  prefetch(candidates);
  for (auto& [product, column] : candidates) product = quick_product(column);
  keep_best(query.k);
  for (const Candidate& candidate : candidates) offer(query, candidate.column);
  query.cut();
}

// The needed product rises from block to block, and more of the commonest columns are skipped.
template <class T>
void PostingsSource<T>::offer_passing(Query& query) {
  // The skipped columns may give this share of it.
  constexpr double kSkippedShare = 0.5;
  for (Term& term : terms_) term.at = term.first;
  std::span terms(terms_);
  for (double needed = needed_product(query), rest = 0;;) {
    for (; !terms.empty() && terms.back().rest <= kSkippedShare * needed;
         terms = terms.first(terms.size() - 1))
      rest = terms.back().rest;
    const auto cut = static_cast<float>((needed - rest) * (1 - 0x1p-20));
    if (!gather(terms, std::max(cut, std::numeric_limits<float>::min()))) return;
    const std::span candidates(candidates_, std::exchange(listed_, 0));
    prefetch(candidates);
    for (const auto [product, column] : candidates) {
      if (product + rest < needed || !query.meets(column) || quick_product(column) < needed)
        continue;
      offer(query, column);
      if (job_.search.demand().seeks_nearest && query.size > query.ordered) query.tighten();
      needed = needed_product(query);
    }
    note_work(0, std::ssize(candidates) * query_.size());
  }
}

// False if the query needs a sweep. It has then been left as it was.
template <class T>
bool PostingsSource<T>::prune(Query& query) {
  const auto length_of = [](const Term& term) { return term.end - term.first; };
  std::ranges::sort(terms_, {}, length_of);
  double squares = 0;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    term->rest = std::sqrt((squares += term->value * term->value) * postings_->most_own);
    spread_[term->list] = static_cast<float>(term->value);
  }
  ++number_;
  const Query before = query;
  // The rarest columns give a first bound.
  for (int64_t used = 0, entries = 0, wanted = 32 * (query.k + 1);
       job_.search.demand().seeks_nearest && used < std::ssize(terms_); wanted = 4 * entries) {
    while (used < std::ssize(terms_) && entries < wanted) entries += length_of(terms_[used++]);
    offer_best(query, std::span(terms_).first(used));
    if (needed_product(query) > 0) break;
  }
  const bool prunes = needed_product(query) > 0;
  if (prunes)
    offer_passing(query);
  else
    query = before;
  for (const Term& term : terms_) spread_[term.list] = 0;
  return prunes;
}

template <class T>
void PostingsSource<T>::feed(QueryGroup& group, const Cloud& /*cloud*/, Range columns) {
  const auto is_in_range = [](double squares) { return squares > 0x1p-60 && squares < 0x1p60; };
  const bool may_prune = !postings_->by_row.empty() && job_.search.method != SearchMethod::kBrute &&
                         !job_.search.demand().fills_matrix && columns.count >= 256 &&
                         is_in_range(postings_->most_own);
  if (number_ == 0 || number_ > UINT32_MAX / 2) {
    std::fill_n(products_, kBlockRows, 0);
    std::fill_n(offered_, points_.count(), 0);
    spread_.resize(postings_->columns.size());
    number_ = 1;
  }
  for (Query& query : group.queries()) {
    const spatial::SparseRow row = (*job_.search.sparse[Search::kQueries])[query.row];
    const int64_t before =
        std::clamp<int64_t>(query.first_column - columns.first, 0, columns.count);
    const Range own = columns.piece(before, columns.count);
    query_ = {row, metric_.summary_of(row)};
    if (may_prune && is_in_range(query_.summary.own)) {
      find_terms(own);
      if (prune(query)) continue;
    }
    if (!std::exchange(is_clear_, true)) std::fill_n(sums_, points_.count(), 0);
    metric_.with_kind([&]<Metric::Kind kKind>() { sweep<kKind>(query, own); });
  }
  group.note_progress(0);
}

template class PostingsSource<float>;
template class PostingsSource<double>;
template void deliver(const SearchJob&, Query&, const float*, Range);
template void deliver(const SearchJob&, Query&, const double*, Range);

}  // namespace lanefold::detail::cpu
