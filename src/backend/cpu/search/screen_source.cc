// Why no pair that matters is discarded.
//
// Quick sums give each pair bounds on length_at(D), where D is the exact kernel's result. They
// cover their own rounding, and through the Embedding the kernel's. `reach` is the k-th least upper
// bound so far, so a pair whose lower bound is above it comes after k others.
//
// Let x and y be two points less the centre, X and Y their codes times their steps, and a and b the
// errors |x - X| and |y - Y|. The codes' product is a whole number, so X.Y is known exactly.
// - Euclidean: |x - y| >= |X - Y| - a - b. A pair matters only if |x - y| <= n, the norm that
//   `reach` allows. So it is discarded if |X|^2 + |Y|^2 - 2 X.Y > (n + a + b)^2.
// - Inner product, where only y is centred, on c: x.y <= X.Y + |x| b + a |Y|, and the kernel's
//   result is at least -x.y - x.c - slack |x| (|y| + |c|). It is discarded if that exceeds `reach`.
// NaN fails every such test, so a row that is out of range is never discarded. One that is at no
// finite distance is, once `reach` is finite.
#include <numeric>

#include "backend/cpu/search/screen_source.h"

namespace lanefold::detail::cpu {
namespace {

constexpr int64_t kPoints = PanelEnd::kPoints;
constexpr int64_t kRows = ScreenArgs::kRows;
constexpr int64_t kBlock = ScreenArgs::kBlock;
// Comparing this many pairs takes about as long as reading the coarse codes of a block.
constexpr int64_t kFewPairs = 20;

// Calls `visit(place)` for each marked point among the first `count`.
void for_each_mark(const Marks& marks, int64_t count, auto visit) {
  for (int64_t done = 0; done < count; done += 64) {
    uint64_t word = marks[done / 64] & (~uint64_t{0} >> std::max<int64_t>(done + 64 - count, 0));
    for (; word != 0; word &= word - 1) visit(done + std::countr_zero(word));
  }
}

bool any_of(const Marks& marks) {
  return std::reduce(marks.begin(), marks.end(), uint64_t{0}, std::bit_or()) != 0;
}

}  // namespace

template <class T>
ScreenSource<T>::ScreenSource(const SearchRun& run, Arena& arena)
    : run_(run),
      job_(run.job),
      embedding_(job_.embedding()),
      rows_(job_, arena),
      is_inner_(embedding_.norm == Embedding::Norm::kInner),
      slack_(embedding_.slack + (embedding_.length_at(least_trusted(job_)) / embedding_.low) +
             (is_inner_ ? rows_.rounding
                        : real_of(rows_.dimensions) * std::sqrt(least_trusted(job_)))),
      safe_(longest_trusted(job_)),
      pitch_(round_up(rows_.dimensions, kMostLanes)),
      states_(arena.take<State>(job_.tasks.rows)),
      values_(arena.take<T>(job_.tasks.rows * pitch_)),
      codes_(arena.take<uint8_t>(job_.tasks.rows * pitch_)),
      highs_(arena.take<double>(job_.group_entries())),
      pools_(arena.take<Candidate>(job_.group_entries())),
      block_{job_.code_form == CodeForm::kInRows ? ceil_div(rows_.dimensions, 4) : 0},
      products_(arena.take<int32_t>(block_.runs != 0 ? kRows * kBlock : 0)),
      byte_centre_(arena.take<int8_t>(4 * block_.runs)) {
  const int64_t points = std::min(kBlock, round_up(job_.clouds().columns, kPoints));
  block_.data = arena.take<std::byte>(points * Panels::bytes_for_point(block_.runs));
}

template <class T>
void ScreenSource<T>::open(State& state, int64_t place, const Codes* codes) {
  const auto row = rows_.read(job_.queries, state.query->features);
  T* const values = values_ + (place * pitch_);
  std::copy_n(row.values, rows_.dimensions, values);
  state.values = values;
  state.slack = slack_ + row.slack;
  state.length = std::sqrt(double{rows_.loops.products(values, values, rows_.dimensions)[1]});
  if (is_inner_)
    state.length = (state.length * (1 + rows_.rounding)) + std::sqrt(least_trusted(job_));
  state.reach = embedding_.length_at(state.query->reach());
  state.query->needs_all_columns = !(state.length < HUGE_VAL && state.slack < HUGE_VAL) ||
                                   (embedding_.normalises && state.length < 0x1p-40);
  if (state.query->needs_all_columns)
    state.query->least_distance = rows_.least_distance(job_.queries, state.query->features);
  if (codes == nullptr) return;
  state.coded = rows_.code({values, row.slack}, rows_.loops.shift - 1);
  std::transform(
      rows_.codes, rows_.codes + pitch_, codes_ + (place * pitch_),
      [shift = rows_.loops.shift](int8_t code) { return static_cast<uint8_t>(code + shift); });
  for (int64_t i = 0; is_inner_ && i < rows_.dimensions; ++i)
    state.along_centre += values[i] * codes->centre[i];
}

template <class T>
ScreenRow ScreenSource<T>::test_of(const State& state) const {
  const uint8_t* const codes = codes_ + (state.values - values_);
  const auto& [rounded, length, error] = state.coded;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  if (state.query->needs_all_columns) return {codes, 0, 0, 0, -1};
  if (is_inner_) {
    const double own = (length + error) * (1 + kSpare);
    const double limit = state.reach + state.along_centre;
    return {
        codes, narrow(-(error + ((slack_ + kSpare) * own)) * (1 + kSpare)), narrow(-own),
        -rounded.step,
        narrow(limit + (kSpare * std::abs(limit)) + (2 * slack_ * own * centre_length_) + 0x1p-90)};
  }
  const double norm = ((state.reach / embedding_.low) + state.slack + error) * (1 + kSpare);
  return {codes,
          1,
          narrow(-2 * norm),
          -2 * rounded.step,
          narrow((norm * norm) - (length * length * (1 - kSpare))),
          rows_.code_bias * rounded.sum};
}

template <class T>
typename ScreenSource<T>::Sums ScreenSource<T>::sums_of(const State& state, int64_t column) {
  const std::byte* const stored = points_.at(column, 0).data;
  const auto row = reads_directly_
                       ? typename ScreenRows<T>::Row{reinterpret_cast<const T*>(stored), 0}
                       : rows_.read(job_.points, stored);
  if (!is_inner_ && !embedding_.normalises)
    return {rows_.loops.differences(state.values, row.values, rows_.dimensions), row.slack};
  const auto [product, squares] = rows_.loops.products(state.values, row.values, rows_.dimensions);
  const double lengths = state.length * std::sqrt(squares + least_trusted(job_));
  if (!(lengths < most_trusted(job_)) || (!is_inner_ && !(squares > 0x1p-70))) return {NAN, 0};
  if (is_inner_) return {-product, (2 * slack_ * lengths) + least_trusted(job_)};
  return {2 - (2 * product / lengths), 0};
}

template <class T>
typename ScreenSource<T>::Bounds ScreenSource<T>::bounds_of(const State& state, Sums sums) const {
  constexpr Bounds kUnknown = {-HUGE_VAL, HUGE_VAL};
  const auto [value, own_slack] = sums;
  if (is_inner_) return std::isnan(value) ? kUnknown : Bounds{value - own_slack, value + own_slack};
  const double slack = state.slack + own_slack;
  const double error = embedding_.normalises ? 4 * rows_.rounding : value * rows_.rounding;
  const double high = embedding_.high * (std::sqrt(value + error) + slack);
  if (!(high < safe_)) return kUnknown;
  return {embedding_.low * (std::sqrt(std::max(value - error, 0.0)) - slack), high};
}

// All the sums are computed first, so that their latencies overlap. Few pairs need their bounds.
template <class T>
void ScreenSource<T>::compare(State& state, int64_t first, std::span<uint8_t> places) {
  std::array<Sums, kBlock> sums;  // NOLINT(*-member-init)
  const double norm = (state.reach / embedding_.low) + state.slack;
  const double square = (norm * norm) + (embedding_.normalises ? 4 * rows_.rounding
                                                               : 2 * norm * norm * rows_.rounding);
  // A quick sum that overflowed says nothing, so it must not be beyond the limit.
  const bool is_trusted = !is_inner_ && state.reach < safe_ / 4 && square < most_trusted(job_);
  const double beyond = is_trusted ? square * (1 + kSpare) : HUGE_VAL;
  size_t kept = 0;
  for (const uint8_t place : places) {
    const Sums found = sums_of(state, first + place);
    sums[kept] = found;
    places[kept] = place;
    kept += static_cast<size_t>(!(found.value > beyond)) | static_cast<size_t>(found.slack != 0);
  }
  for (size_t i = 0; i < kept; ++i) consider(state, first + places[i], bounds_of(state, sums[i]));
}

template <class T>
void ScreenSource<T>::consider(State& state, int64_t column, Bounds bounds) {
  Query& query = *state.query;
  const auto [low, high] = bounds;
  if (low > state.reach || !query.meets(column)) return;
  if (query.consumer->demand.only_counts) {
    if (high < state.reach)
      ++query.counted;
    else
      exact_->add(query, points_, column);
    state.spent += high < state.reach ? 0 : job_.prices.exact;
    return;
  }
  if (high < state.reach && query.k > 0) state.highs.add(high, query.k, state.reach);
  state.pool[state.pool_count++] = {low, column};
  if (state.pool_count == query.capacity) settle(state, false);
}

// Candidates wait for the exact kernel, since `reach` will fall below most of them.
template <class T>
void ScreenSource<T>::settle(State& state, bool is_last) {
  const auto is_passed = [&](const Candidate& candidate) { return candidate.low > state.reach; };
  state.pool_count =
      std::remove_if(state.pool, state.pool + state.pool_count, is_passed) - state.pool;
  if (!is_last && 4 * state.pool_count < 3 * state.query->capacity) return;
  state.spent += real_of(state.pool_count) * job_.prices.exact;
  const bool takes_bounds = job_.search.demand().bounds_the_rest && state.highs.count > 0;
  const double nearest = takes_bounds ? state.highs.least() : HUGE_VAL;
  for (; state.pool_count > 0; --state.pool_count) {
    const auto [low, column] = state.pool[state.pool_count - 1];
    // The margin keeps it behind the nearest after it is rounded.
    if (low * (1 - kSpare) > nearest)
      state.query->offer(static_cast<T>(low * (1 - (kSpare / 2))), column);
    else
      exact_->add(*state.query, points_, column);
  }
}

// From here to `screen`, `columns` are a block, and count from the cloud's first.
template <class T>
void ScreenSource<T>::compare_marked(Range columns, std::span<State> states) {
  for (State& state : states) {
    if (!any_of(state.marks) || state.query->needs_all_columns) continue;
    std::array<uint8_t, kBlock> places;  // NOLINT(*-member-init)
    size_t count = 0;
    for_each_mark(state.marks, columns.count,
                  [&](int64_t place) { places[count++] = static_cast<uint8_t>(place); });
    state.spent += static_cast<double>(count) * job_.prices.compared;
    compare(state, cloud_->columns.first + columns.first, {places.data(), count});
    state.test = test_of(state);
    note_work(0, static_cast<int64_t>(count) * rows_.dimensions);
  }
}

// Prefetches the marked rows, which then arrive while the other queries are screened.
template <class T>
void ScreenSource<T>::fetch_marked(Range columns, const State& state) const {
  constexpr int64_t kMostBytes = 1024;
  if (!reads_directly_) return;
  const int64_t bytes = std::min(rows_.dimensions * int64_t{sizeof(T)}, kMostBytes);
  for_each_mark(state.marks, columns.count, [&](int64_t place) {
    const std::byte* const row = points_.at(cloud_->columns.first + columns.first + place, 0).data;
    for (int64_t at = 0; at < bytes + kCacheLine - 1; at += kCacheLine)
      __builtin_prefetch(row + at, 0, 2);
    asm volatile("");  // Or GCC drops the whole call, as having no effect.
  });
}

template <class T>
void ScreenSource<T>::unmark_hidden(Range columns, State& state) const {
  if (!state.query->is_masked()) return;
  for_each_mark(state.marks, columns.count, [&](int64_t place) {
    const uint64_t is_hidden =
        state.query->meets(cloud_->columns.first + columns.first + place) ? 0 : 1;
    state.marks[place / 64] &= ~(is_hidden << (place % 64));
  });
}

// The test is only as good as `reach`, so the points that look nearest are compared first. A poor
// guess costs only time.
template <class T>
void ScreenSource<T>::mark_nearest(Range columns, std::span<State> strip, const ScreenArgs& args) {
  for (float* estimates = args.values; State& state : strip) {
    const int64_t wanted = state.query->k + (state.query->self >= 0 ? 1 : 0);
    for (int64_t i = 0; state.query->is_masked() && i < columns.count; ++i) {
      if (!state.query->meets(cloud_->columns.first + columns.first + i)) estimates[i] = INFINITY;
    }
    if (wanted > 0) state.marks = rows_.loops.mark_least(estimates, args.panel_count, wanted);
    unmark_hidden(columns, state);
    estimates += args.panel_count * kPoints;
  }
}

// Points that are marked already have been compared, and are left out.
template <class T>
void ScreenSource<T>::mark_passing(Range columns, std::span<State> strip, const ScreenArgs& args) {
  for (const uint16_t* masks = args.masks; State& state : strip) {
    Marks passing{};
    std::memcpy(passing.data(), std::exchange(masks, masks + args.panel_count), sizeof passing);
    for (size_t i = 0; i < passing.size(); ++i) state.marks[i] = passing[i] & ~state.marks[i];
    unmark_hidden(columns, state);
  }
}

// Turning rows of bytes into panels pays only for many queries.
template <class T>
ScreenArgs ScreenSource<T>::read_block(const Panels& panels, Range columns,
                                       std::span<const State> states) {
  ScreenArgs args{.panels = panels.panel_of(columns.first),
                  .panel_count = ceil_div(columns.count, kPoints),
                  .runs = panels.runs,
                  .next_panels = panels.panel_of(next_block_)};
  if (block_.runs == 0) return args;
  const auto row = [&](int64_t point) { return points_.at(cloud_->columns.first + point, 0).data; };
  const ByteRows rows{row(columns.first),
                      points_.row_stride,
                      columns.count,
                      row(next_block_),
                      cloud_->columns.count - next_block_,
                      rows_.dimensions,
                      byte_centre_};
  if (std::ssize(states) <= kRows) {
    args.products = products_;
    for (int64_t i = 0; i < std::ssize(states); ++i)
      rows_.loops.multiply(rows, states[i].test.codes, products_ + (i * kBlock));
    return args;
  }
  for (int64_t first = 0; first < columns.count; first += kPoints) {
    rows_.loops.turn(rows, first, block_.panel_of(first));
    block_.end_of(first) = panels.end_of(columns.first + first);
  }
  return {.panels = block_.data, .panel_count = args.panel_count, .runs = block_.runs};
}

// The kernels take a strip of queries at a time. Returns the number of marks.
template <class T>
int64_t ScreenSource<T>::mark(ScreenLoop loop, const Panels& panels, Range columns,
                              std::span<State> states, bool is_first) {
  std::array<ScreenRow, kRows> tests{};
  std::array<uint16_t, kRows * kBlock / kPoints> masks{};
  std::array<float, kRows * kBlock> estimates;  // NOLINT(*-member-init)
  ScreenArgs args = read_block(panels, columns, states);
  args.rows = tests.data();
  args.masks = masks.data();
  args.values = estimates.data();
  int64_t marked = 0;
  for (const auto [first, count] : Range{0, std::ssize(states)}.pieces(kRows)) {
    const std::span<State> strip = states.subspan(first, count);
    args.row_count = std::ssize(strip);
    for (State& state : strip) state.marks = {};
    std::ranges::transform(strip, tests.begin(), &State::test);
    if (is_first && job_.search.demand().seeks_nearest) {
      for (ScreenRow& test : tests) test.per_remainder = 0;
      rows_.loops.estimate(args);
      mark_nearest(columns, strip, args);
      compare_marked(columns, strip);
      std::ranges::transform(strip, tests.begin(), &State::test);
      rows_.loops.screen_estimates(args);
    } else {
      loop(args);
    }
    args.next_panels = nullptr;
    mark_passing(columns, strip, args);
    for (const State& state : strip) {
      if (!any_of(state.marks)) continue;
      for_each_mark(state.marks, columns.count, [&](int64_t) { ++marked; });
      if (loop == rows_.loops.screen || marked <= kFewPairs) fetch_marked(columns, state);
    }
    note_work(0, args.row_count * columns.count * rows_.dimensions / 4);
  }
  return marked;
}

// Marks the points that a filter allows, if they are too few to be worth screening.
template <class T>
bool ScreenSource<T>::mark_shown(Range columns, std::span<State> states) const {
  const ColumnMask* const mask = job_.search.demand().mask;
  if (mask == nullptr || mask->allowed == nullptr) return false;
  const std::span allowed(mask->allowed + cloud_->columns.first + columns.first, columns.count);
  const auto count =
      std::accumulate(allowed.begin(), allowed.end(), uint16_t{0}, std::plus<uint16_t>());
  if (count * std::ssize(states) > kFewPairs) return false;
  Marks shown{};
  for (int64_t place = 0, left = count; left > 0; ++place, --left) {
    place = static_cast<const uint8_t*>(std::memchr(&allowed[place], 1, columns.count - place)) -
            allowed.data();
    shown[place / 64] |= uint64_t{1} << (place % 64);
  }
  for (State& state : states) state.marks = shown;
  fetch_marked(columns, states[0]);
  return true;
}

// Few queries wait for memory, so they try the coarse codes. Where those let many pairs through,
// they are left alone until `reach` has had time to fall.
template <class T>
void ScreenSource<T>::screen(const Codes& codes, Range columns, std::span<State> states,
                             int64_t done) {
  bool is_marked = mark_shown(columns, states);
  // A mask may have hidden all that the first blocks held.
  const bool is_first = done == 0 || std::ranges::any_of(states, [](const State& state) {
                          return state.reach == HUGE_VAL && state.query->is_masked();
                        });
  if (!is_marked && !is_first && codes.coarse && std::ssize(states) <= kRows &&
      done >= coarse_from_) {
    is_marked = mark(rows_.loops.screen_coarsely, *codes.coarse, columns, states) <= 2 * kFewPairs;
    if (!is_marked) coarse_from_ = done + 1 + (done / 2);
  }
  if (!is_marked) mark(rows_.loops.screen, codes.fine, columns, states, is_first);
  compare_marked(columns, states);
}

// The screen without codes. `reach` improves quickly at first, so the first pieces are short.
template <class T>
void ScreenSource<T>::compare_all(Range columns, std::span<State> states, int64_t seen) {
  for (Range part{columns.first, 0}; part.end() < columns.end(); seen += part.count) {
    part = columns.piece(part.end() - columns.first, std::max(seen, kPoints));
    for (State& state : states) {
      std::array<uint8_t, kBlock> places;  // NOLINT(*-member-init)
      std::iota(places.begin(), places.end(), 0);
      compare(state, part.first, std::span(places).first(part.count));
      note_work(0, part.count * rows_.dimensions);
    }
  }
}

template <class T>
void ScreenSource<T>::feed(QueryGroup& group, const Cloud& cloud, Range columns) {
  const std::span<Query> queries = group.queries();
  columns = group.wanted_of(columns, kBlock);
  cloud_ = &cloud;
  points_ = points_of(job_.search, cloud);
  exact_ = &group.exact;
  reads_directly_ = (!embedding_.place || embedding_.normalises) && job_.points.is_direct(points_);
  std::optional<Codes> codes;
  if (run_.source == SourceKind::kCodes) {
    const double* const centre = codes.emplace(codes_of(job_, cloud, run_.structures)).centre;
    rows_.set_centre(is_inner_ ? nullptr : centre);
    centre_length_ =
        is_inner_
            ? std::sqrt(std::inner_product(centre, centre + rows_.dimensions, centre, 0x1p-900))
            : 0;
    coarse_from_ = 0;
    for (int64_t i = 0; i < 4 * block_.runs; ++i)
      byte_centre_[i] = static_cast<int8_t>(
          i < rows_.dimensions ? static_cast<int>(centre[i]) + rows_.code_bias : 0);
  }
  std::span<State> states(states_, queries.size());
  for (int64_t i = 0, used = 0; i < std::ssize(states); ++i) {
    states[i] = {.query = &queries[i], .highs = {highs_ + used}, .pool = pools_ + used};
    used += queries[i].capacity;
    open(states[i], i, codes ? &*codes : nullptr);
    if (codes) states[i].test = test_of(states[i]);
  }

  // In ordered data each block might beat the last, so they are visited in strides.
  const int64_t blocks = ceil_div(columns.count, kBlock);
  int64_t stride = codes ? (blocks * 5 / 8) + 1 : 1;
  while (blocks > 0 && std::gcd(stride, blocks) != 1) ++stride;
  int64_t seen = 0;
  for (int64_t done = 0, block = 0; done < blocks && !states.empty();
       ++done, block = (block + stride) % blocks) {
    const Range part = columns.piece(block * kBlock, kBlock);
    next_block_ = columns.first - cloud.columns.first + ((block + stride) % blocks * kBlock);
    if (codes)
      screen(*codes, {part.first - cloud.columns.first, part.count}, states, done);
    else
      compare_all(part, states, seen);
    seen += part.count;
    // A query gives way to the tiled kernel once the screen has cost it more than that would have,
    // beyond what a list takes while its bound is still falling.
    const double per_neighbour = 3 * std::log(2 + (real_of(seen) / real_of(job_.most_kept() + 1)));
    if (job_.search.demand().enough != INT64_MAX) exact_->flush();
    const auto gives_way = [&](const State& state) {
      if (state.query->has_enough()) return true;
      const double entering = (real_of(state.query->k) * per_neighbour) + 64;
      const double allowed =
          (0.7 * job_.prices.tiled * (real_of(seen) + (real_of(columns.count) / 16))) +
          (entering * job_.prices.compared);
      return state.query->needs_all_columns |= state.spent > allowed;
    };
    states = states.first(std::remove_if(states.begin(), states.end(), gives_way) - states.begin());
  }
  for (State& state : states) settle(state, true);
  group.complete(cloud, columns);
}

template class ScreenSource<float>;
template class ScreenSource<double>;

}  // namespace lanefold::detail::cpu
