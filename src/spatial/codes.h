// Points rounded to bytes, with what bounds the error. Products of bytes are exact and quick, so
// they can rule out most pairs. The screen's `screen_source.cc` proves the test.
#pragma once

#include <cmath>
#include <cstring>
#include <optional>

#include "spatial/footprint.h"

namespace lanefold::detail::spatial {

/// With more features, a sum of products of codes might not fit 32 bits.
inline constexpr int64_t kMostCodedFeatures = 65536;
/// Each term of the test on codes is moved by this share, which exceeds all its roundings.
inline constexpr double kSpare = 0x1p-19;

/// A row as `step` times small whole numbers, its codes, which leaves a remainder.
struct Rounded {
  float step;
  /// The sums of the codes, and of their squares.
  int32_t sum;
  int32_t squares;
  /// The sum of the remainder's squares. It is not finite if the row was not.
  float remainder;
};

/// `step` times the codes has this `length`, and is within `error` of the point less the centre.
struct Coded {
  Rounded rounded;
  double length;
  double error;

  bool is_in_range() const { return error < 0x1p50; }
};

/// A panel holds 16 points: their codes, in runs of 4 features for each point, and then this.
struct PanelEnd {
  static constexpr int64_t kPoints = 16;

  int32_t sums[kPoints];
  float steps[kPoints];
  float remainders[kPoints];
  float bases[kPoints];
};

/// The panels of some points, in memory that someone else owns.
struct Panels {
  static int64_t bytes_for_point(int64_t runs) {
    return (4 * runs) + (int64_t{sizeof(PanelEnd)} / PanelEnd::kPoints);
  }

  std::byte* panel_of(int64_t point) const {
    return data + (round_down(point, PanelEnd::kPoints) * bytes_for_point(runs));
  }
  PanelEnd& end_of(int64_t point) const {
    return *reinterpret_cast<PanelEnd*>(panel_of(point) + (4 * runs * PanelEnd::kPoints));
  }

  /// A point that is out of range passes every test. One that `is_unreachable`, at no finite
  /// distance from any query, fails every finite one.
  void put(int64_t point, const int8_t* codes, const Coded& coded, bool is_inner,
           bool is_unreachable) const {
    const auto& [rounded, length, error] = coded;
    std::byte* const panel = panel_of(point);
    const int64_t lane = point % PanelEnd::kPoints;
    for (int64_t run = 0; run < runs; ++run)
      std::memcpy(panel + (4 * ((run * PanelEnd::kPoints) + lane)), codes + (4 * run), 4);
    PanelEnd& end = end_of(point);
    end.sums[lane] = rounded.sum;
    end.steps[lane] = rounded.step;
    end.remainders[lane] = static_cast<float>(coded.is_in_range() ? error * (1 + kSpare) : NAN);
    end.bases[lane] = static_cast<float>(is_inner ? (length + error) * (1 + kSpare)
                                                  : (length * length * (1 - kSpare)) -
                                                        (error * error * (1 + (4 * kSpare))));
    if (!is_unreachable) return;
    end.steps[lane] = end.remainders[lane] = 0;
    end.bases[lane] = is_inner ? -INFINITY : INFINITY;
  }

  /// The runs of 4 bytes in a point.
  int64_t runs = 0;
  std::byte* data = nullptr;
};

enum class CodeForm : uint8_t {
  kBytes,
  /// With a second set of 4 bits, which a few queries read in half the time. A run has 8 features:
  /// the first 4 in the low halves of its bytes. Each stands for the byte whose high half it is.
  kBytesAndCoarse,
  /// The points are bytes, and less the centre they are their own codes. Panels have only ends.
  kInRows
};

/// The codes of one cloud, in memory that someone else owns.
struct Codes {
  static Footprint footprint(CodeForm form, int64_t dimensions) {
    const Codes codes(form, dimensions);
    const int64_t point = Panels::bytes_for_point(codes.fine.runs) +
                          (codes.coarse ? Panels::bytes_for_point(codes.coarse->runs) : 0);
    return {point, (PanelEnd::kPoints * point) + (8 * dimensions) + kCacheLine};
  }

  Codes(std::byte* memory, CodeForm form, int64_t dimensions, int64_t points)
      : Codes(form, dimensions) {
    Arena arena(memory);
    centre = arena.take<double>(dimensions);
    fine.data = arena.take<std::byte>(0);
    if (coarse) coarse->data = fine.panel_of(round_up(points, PanelEnd::kPoints));
  }

  /// Points are rounded after this is taken away.
  double* centre = nullptr;
  Panels fine;
  std::optional<Panels> coarse;

 private:
  Codes(CodeForm form, int64_t dimensions)
      : fine{form == CodeForm::kInRows ? 0 : ceil_div(dimensions, 4)} {
    if (form == CodeForm::kBytesAndCoarse) coarse = Panels{ceil_div(dimensions, 8)};
  }
};

}  // namespace lanefold::detail::spatial
