// The words that the texts of all kinds of formula share.
#pragma once

#include "graph/joined_rows.h"

namespace lanefold::detail::graph {

std::string_view spelling_of(Opcode op);

/// All of it throws ValueError for a damaged text.
class TextReader {
 public:
  static void require(bool holds);

 protected:
  static constexpr int64_t kHuge = int64_t{1} << 40;
  static constexpr int64_t kScalar = -1;
  /// A simplified node may lose the features that it was written to have.
  struct Entry {
    Id id;
    int64_t length = kScalar;
    /// Empty unless the row is joined from several. `id` is then only the first of them.
    Joined joined = {};

    /// A single number is a row of one.
    Joined segments() const {
      return joined.empty() ? Joined{{id, length == kScalar ? 1 : length}} : joined;
    }
  };

  /// It reads the format's number.
  explicit TextReader(std::string_view text);

  std::string_view word();
  double real();
  int64_t integer(int64_t least, int64_t most);
  /// The places of the bits that are set in a mask of `count`.
  std::vector<int> chosen_of(int64_t count, int64_t least_mask = 1);
  /// An earlier node: a number for 'n', a condition for 'c', and either for '?'.
  const Entry& operand(char kind);
  /// Any node but an input.
  void read_computed(std::string_view name);

  std::string_view rest_;
  Graph graph_;
  std::vector<Entry> entries_;

 private:
  void read_slice(bool keeps_axis);
  void read_concatenation();
  void read_matrix_product(bool is_transposed);
  void read_operation(std::string_view name);
  void add_row(Joined segments);

  int64_t segments_ = 0;
};

}  // namespace lanefold::detail::graph
