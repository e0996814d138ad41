#include "graph/text_reader.h"

#include <charconv>

#include "core/message.h"
#include "core/platform/platform.h"

namespace lanefold::detail::graph {
namespace {

struct Spelling {
  std::string_view name;
  Opcode op;
  /// A letter for each operand: a number, or a condition.
  std::string_view takes;
};

// Names that are no words are printed between their operands.
constexpr Spelling kSpellings[] = {
    {"+", Opcode::kAdd, "nn"},         {"-", Opcode::kSub, "nn"},
    {"*", Opcode::kMul, "nn"},         {"/", Opcode::kDiv, "nn"},
    {"%", Opcode::kFloorMod, "nn"},    {"**", Opcode::kPow, "nn"},
    {"==", Opcode::kEqual, "nn"},      {"<", Opcode::kLess, "nn"},
    {"<=", Opcode::kLessEqual, "nn"},  {"&", Opcode::kAnd, "cc"},
    {"|", Opcode::kOr, "cc"},          {"^", Opcode::kXor, "cc"},
    {"not", Opcode::kNot, "c"},        {"where", Opcode::kWhere, "cnn"},
    {"negative", Opcode::kNeg, "n"},   {"abs", Opcode::kAbs, "n"},
    {"sqrt", Opcode::kSqrt, "n"},      {"sign", Opcode::kSign, "n"},
    {"minimum", Opcode::kMin, "nn"},   {"maximum", Opcode::kMax, "nn"},
    {"rint", Opcode::kRint, "n"},      {"floor", Opcode::kFloor, "n"},
    {"hypot", Opcode::kHypot, "nn"},   {"exp", Opcode::kExp, "n"},
    {"exp2", Opcode::kExp2, "n"},      {"expm1", Opcode::kExpm1, "n"},
    {"log", Opcode::kLog, "n"},        {"log2", Opcode::kLog2, "n"},
    {"log1p", Opcode::kLog1p, "n"},    {"tanh", Opcode::kTanh, "n"},
    {"erf", Opcode::kErf, "n"},        {"sin", Opcode::kSin, "n"},
    {"cos", Opcode::kCos, "n"},        {"tan", Opcode::kTan, "n"},
    {"arcsin", Opcode::kAsin, "n"},    {"arccos", Opcode::kAcos, "n"},
    {"arctan2", Opcode::kAtan2, "nn"}, {"sum", Opcode::kSum, "n"},
    {"max", Opcode::kLargest, "n"},    {"min", Opcode::kSmallest, "n"},
    {"dot", Opcode::kDot, "nn"},       {"times", Opcode::kTimes, "nn"},
    {"fma", Opcode::kMulAdd, "nnn"},   {"erfc", Opcode::kErfc, "n"},
    {"sinh", Opcode::kSinh, "n"},      {"cosh", Opcode::kCosh, "n"},
    {"arcsinh", Opcode::kAsinh, "n"},  {"arccosh", Opcode::kAcosh, "n"},
    {"arctanh", Opcode::kAtanh, "n"},  {"log10", Opcode::kLog10, "n"},
    {"cbrt", Opcode::kCbrt, "n"},      {"logaddexp", Opcode::kLogAddExp, "nn"}};

// Each segment of a row is computed apart, and long rows take a kernel for every few segments.
constexpr int64_t kMostSegmentsOfRow = 1024;
constexpr int64_t kMostSegments = 100'000;

}  // namespace

std::string_view spelling_of(Opcode op) {
  const auto* const found = std::ranges::find(kSpellings, op, &Spelling::op);
  return found != std::end(kSpellings) && op != Opcode::kTimes ? found->name : "*";
}

TextReader::TextReader(std::string_view text) : rest_(text) {
  if (word() != "1")
    fail<ValueError>("formula",
                     "its text is not in format 1, the only one that this release reads");
}

void TextReader::require(bool holds) {
  if (!holds) fail<ValueError>("formula", "its text is damaged");
}

std::string_view TextReader::word() {
  require(!rest_.empty());
  const std::string_view next = rest_.substr(0, rest_.find(' '));
  rest_.remove_prefix(std::min(next.size() + 1, rest_.size()));
  return next;
}

double TextReader::real() {
  const std::optional<double> value = platform::real_in(std::string(word()));
  require(value.has_value());
  return value.value_or(0);
}

int64_t TextReader::integer(int64_t least, int64_t most) {
  const std::string_view text = word();
  int64_t value = 0;
  const char* const end = std::to_address(text.end());
  const auto [last, error] = std::from_chars(std::to_address(text.begin()), end, value);
  require(error == std::errc() && last == end);
  require(value >= least && value <= most);
  return value;
}

std::vector<int> TextReader::chosen_of(int64_t count, int64_t least_mask) {
  const int64_t mask = integer(least_mask, (int64_t{1} << count) - 1);
  std::vector<int> chosen;
  for (int i = 0; i < count; ++i) {
    if (((mask >> i) & 1) != 0) chosen.push_back(i);
  }
  return chosen;
}

const TextReader::Entry& TextReader::operand(char kind) {
  const Entry& entry = entries_[integer(0, std::ssize(entries_) - 1)];
  require(kind == '?' || graph_[entry.id].is_condition == (kind == 'c'));
  return entry;
}

void TextReader::read_computed(std::string_view name) {
  if (name == "constant")
    entries_.push_back({graph_.constant(real())});
  else if (name == "slice" || name == "at")
    read_slice(name == "slice");
  else if (name == "concatenate")
    read_concatenation();
  else if (name == "matvec" || name == "vecmat")
    read_matrix_product(name == "vecmat");
  else
    read_operation(name);
}

void TextReader::add_row(Joined segments) {
  const Id first = segments[0].id;
  std::erase_if(segments, [](const Segment& segment) { return segment.length == 0; });
  const int64_t length = joined_length(segments);
  require(length <= kHuge);
  if (segments.size() <= 1) {
    entries_.push_back({segments.empty() ? first : segments[0].id, length});
    return;
  }
  segments_ += std::ssize(segments);
  if (std::ssize(segments) > kMostSegmentsOfRow || segments_ > kMostSegments) {
    fail<ValueError>("formula", "a row is joined from at most ", kMostSegmentsOfRow,
                     " pieces, and all rows from ", kMostSegments, "; work on whole rows");
  }
  entries_.push_back({segments[0].id, length, std::move(segments)});
}

void TextReader::read_concatenation() {
  Joined segments;
  // One segment too many is enough for the row to be refused.
  for (int64_t left = integer(1, kHuge); left > 0 && std::ssize(segments) <= kMostSegmentsOfRow;
       --left) {
    const Entry& row = operand(segments.empty()                      ? '?'
                               : graph_[segments[0].id].is_condition ? 'c'
                                                                     : 'n');
    if (segments.size() == 1 && segments[0].length == 0) segments.clear();
    if (segments.empty() || row.length != 0)
      std::ranges::copy(row.segments(), std::back_inserter(segments));
  }
  add_row(std::move(segments));
}

void TextReader::read_matrix_product(bool is_transposed) {
  const Entry row = operand('n');
  const Entry matrix = operand('n');
  const int64_t length = integer(1, kMostSegmentsOfRow);
  require(row.length >= 1 && row.length <= kMostSegmentsOfRow && matrix.joined.empty() &&
          matrix.length == row.length * length);
  add_row(matrix_product(graph_, matrix.id, is_transposed, row.segments(), length));
}

void TextReader::read_slice(bool keeps_axis) {
  const Entry row = operand('?');
  Span span{integer(0, row.length), 1, 1};
  if (keeps_axis)
    span = {span.start, integer(-row.length - 1, row.length + 1), integer(0, row.length)};
  const double last = static_cast<double>(span.start) +
                      (static_cast<double>(span.step) * static_cast<double>(span.length - 1));
  require(span.step != 0 && (span.length == 0 || (span.start < row.length && last >= 0 &&
                                                  last < static_cast<double>(row.length))));
  if (row.joined.empty()) {
    entries_.push_back(
        {graph_.slice(row.id, span, keeps_axis), keeps_axis ? span.length : kScalar});
  } else if (keeps_axis) {
    add_row(slice_of(graph_, row.joined, span));
  } else {
    entries_.push_back({slice_of(graph_, row.joined, span)[0].id});
  }
}

void TextReader::read_operation(std::string_view name) {
  const auto* const found = std::ranges::find(kSpellings, name, &Spelling::name);
  require(found != std::end(kSpellings));
  std::vector<Entry> operands;
  int64_t length = kScalar;
  for (const char kind : found->takes) {
    const Entry& entry = operand(kind);
    require(entry.length == kScalar || length == kScalar || entry.length == length);
    length = std::max(length, entry.length);
    operands.push_back(entry);
  }
  // A number repeats along the row beside it.
  const std::vector<Joined> rows = mapped(operands, [&](const Entry& entry) {
    return entry.length == length ? entry.segments() : Joined{{entry.id, length}};
  });
  if (found->op >= Opcode::kSum) {
    require(length != kScalar);
    entries_.push_back({reduce_segments(graph_, found->op, rows)});
  } else if (length == kScalar) {
    entries_.push_back({apply_to_segments(graph_, found->op, rows)[0].id});
  } else {
    add_row(apply_to_segments(graph_, found->op, rows));
  }
}

}  // namespace lanefold::detail::graph
