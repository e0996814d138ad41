// A sweep adds up all of a query's postings, and then has the distance to every row.
//
// Where distances fall as the product u.v rises, a row matters only if that reaches some value. If
// this is above 0, the query's commonest columns are skipped: they add at most their norm times
// that of the longest row. Only rows whose product over the other columns comes near enough are
// measured. Those products are float32, and a margin covers their rounding.
#include "backend/cpu/search/postings_source.h"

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
      sums_(arena.take<double>(points_.count())),
      products_(arena.take<float>(points_.count())),
      offered_(arena.take<uint32_t>(points_.count())) {}

template <class T>
void PostingsSource<T>::find_terms(Range columns) {
  terms_.clear();
  const auto* const entries = postings_->entries.data();
  for (int64_t i = 0; i < query_.size() && !std::isnan(query_.summary.own); ++i) {
    auto [first, end] = postings_->places_of(query_.columns[i]);
    const auto place_of = [entries, list = std::span(entries + first, entries + end)](int64_t row) {
      return std::to_address(
                 std::ranges::lower_bound(list, row, {}, &spatial::Postings::Entry::row)) -
             entries;
    };
    if (columns.first > 0) first = place_of(columns.first);
    if (columns.end() < points_.count()) end = place_of(columns.end());
    if (first < end) terms_.push_back({first, end, metric_.value_of(query_, i), 0});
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

// A row whose final product reaches `cut` is listed, at the latest by its last term.
template <class T>
void PostingsSource<T>::accumulate(const Term& term, float cut) {
  const auto value = static_cast<float>(term.value);
  float* const products = products_;
  for (const auto [row, rounded] :
       std::span(postings_->entries).subspan(term.first, term.end - term.first)) {
    const float product = products[row] + (value * rounded);
    products[row] = product;
    if (product >= cut) [[unlikely]]
      candidates_.push_back({0, row});
  }
  note_work(0, 4 * (term.end - term.first));
}

// The most promising go first, so that the others meet a better bound. With no bound on the `rest`
// of a product, they are the only ones.
template <class T>
void PostingsSource<T>::verify(Query& query, double rest) {
  const auto is_open = [&](int32_t column) {
    return offered_[column] != number_ && query.meets(column);
  };
  const auto offer = [&](int32_t column) {
    offered_[column] = number_;
    query.offer(static_cast<T>(metric_.distance(query_, row_at(column))), column);
    note_work(0, 8 * query_.size());
  };
  const bool seeks_k = job_.search.demand().seeks_nearest;
  if (seeks_k) {
    // Each is listed once, under a number of its own.
    const uint32_t listed = number_ + (rest == HUGE_VAL ? 1 : 2);
    std::erase_if(candidates_, [&](Candidate& candidate) {
      candidate.product = products_[candidate.column];
      return !is_open(candidate.column) ||
             std::exchange(offered_[candidate.column], listed) == listed;
    });
    const auto best = candidates_.begin() + std::min(query.k, std::ssize(candidates_));
    std::ranges::nth_element(candidates_, best, std::greater(), &Candidate::product);
    for (const Candidate& candidate : std::span(candidates_.begin(), best)) offer(candidate.column);
    query.cut();
  }
  double cut = needed_product(query) - rest;
  for (const auto [unused, column] :
       std::span(candidates_).first(rest == HUGE_VAL ? 0 : candidates_.size())) {
    if (products_[column] < cut || !is_open(column)) continue;
    offer(column);
    if (seeks_k && query.size > query.ordered) query.tighten();
    cut = needed_product(query) - rest;
  }
  candidates_.clear();
}

template <class T>
void PostingsSource<T>::clear(std::span<const Term> terms) {
  int64_t touched = 0;
  for (const Term& term : terms) touched += term.end - term.first;
  if (8 * touched > points_.count()) return void(std::fill_n(products_, points_.count(), 0));
  for (const Term& term : terms) {
    for (int64_t at = term.first; at < term.end; ++at) products_[postings_->entries[at].row] = 0;
  }
}

// False if the query needs a sweep. It has then been left as it was.
template <class T>
bool PostingsSource<T>::prune(Query& query) {
  // The skipped columns may give this share of the needed product.
  const bool seeks_k = job_.search.demand().seeks_nearest;
  const double skipped_share = 0.7;
  std::ranges::sort(terms_, {}, [](const Term& term) { return term.end - term.first; });
  double squares = 0;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term)
    term->rest = std::sqrt((squares += term->value * term->value) * postings_->most_own);
  number_ += 3;
  size_t used = 0;
  const Query before = query;
  if (seeks_k) {
    // The rarest columns give a first bound.
    const int64_t wanted = 32 * (query.k + 1);
    for (; used < terms_.size() && std::ssize(candidates_) < wanted; ++used)
      accumulate(terms_[used], -INFINITY);
    const std::vector<Candidate> first = candidates_;
    verify(query, HUGE_VAL);
    candidates_ = first;
  }
  const double needed = needed_product(query);
  if (needed > 0) {
    size_t end = used;
    while (end < terms_.size() && terms_[end].rest > skipped_share * needed) ++end;
    const double rest = end < terms_.size() ? terms_[end].rest : 0;
    const auto cut = static_cast<float>((needed - rest) * (1 - 0x1p-20));
    for (; used < end; ++used) accumulate(terms_[used], cut);
    std::erase_if(candidates_,
                  [&](Candidate candidate) { return products_[candidate.column] < cut; });
    verify(query, rest);
  } else {
    candidates_.clear();
    query = before;
  }
  clear(std::span(terms_).first(used));
  return needed > 0;
}

template <class T>
void PostingsSource<T>::feed(QueryGroup& group, const Cloud& /*cloud*/, Range columns) {
  const auto is_in_range = [](double squares) { return squares > 0x1p-60 && squares < 0x1p60; };
  const bool may_prune = metric_.is_of_products() && job_.search.method != SearchMethod::kBrute &&
                         !job_.search.demand().fills_matrix && columns.count >= 256 &&
                         is_in_range(postings_->most_own);
  if (number_ == 0 || number_ > UINT32_MAX / 2) {
    std::fill_n(products_, points_.count(), 0);
    std::fill_n(offered_, points_.count(), 0);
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
