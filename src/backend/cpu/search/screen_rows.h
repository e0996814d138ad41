// Rounds rows to the screen's codes, and measures what that loses.
#pragma once

#include "backend/cpu/search/placer.h"

namespace lanefold::detail::cpu {

using spatial::Coded;
using spatial::CodeForm;
using spatial::Codes;
using spatial::kSpare;
using spatial::Panels;

inline Codes codes_of(const SearchJob& job, const Cloud& cloud, std::byte* structures) {
  const int64_t dimensions = job.embedding().dimensions;
  return {cloud.share(structures, Codes::footprint(job.code_form, dimensions)), job.code_form,
          dimensions, cloud.columns.count};
}

/// Gives rows as the screen compares them, in the compute type.
template <class T>
class ScreenRows {
 public:
  struct Row {
    const T* values;
    /// The row's own part of the Embedding's slack.
    double slack;
  };

  ScreenRows(const SearchJob& job, Arena& arena);

  static void build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                    const Crew& crew);

  /// The row is valid until the next call. A row that only needs dividing by its length is left
  /// whole.
  Row read(const RowReader& reader, const std::byte* row);
  /// Writes `codes`.
  Coded code(const Row& row, int largest);
  void set_centre(const double* centre);
  double least_distance(const RowReader& reader, const std::byte* row) {
    return placer_.least_distance(reader, row);
  }

  const ScreenLoops<T> loops;
  const int64_t dimensions;
  /// Bounds the relative error of a sum over the dimensions.
  const double rounding;
  /// What a point's codes fall short of its bytes, where no centre brings those into int8.
  const int code_bias;
  int8_t* const codes;

 private:
  Coded with_step(float step, int largest) const;
  /// Of the row that `code` last had, given what that returned.
  Coded code_coarsely(const Coded& fine);
  Coded measure_bytes(const Row& row);

  const Embedding& embedding_;
  Placer placer_;
  T* point_;
  T* centre_;
  /// The latest row less the centre, its largest magnitude, and how far it may be from the point's.
  float* centred_;
  float widest_ = 0;
  double slack_ = 0;
};

}  // namespace lanefold::detail::cpu
