// Points rounded to bytes, with what bounds the error. Products of bytes are exact and quick, so
// they can rule out most pairs. The screen's `screen_source.cc` proves the test.
#pragma once

#include <cmath>
#include <cstring>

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

/// The codes of one cloud, in memory that someone else owns.
struct Codes {
  static Footprint footprint(int64_t dimensions) {
    const int64_t point = round_up(dimensions, 4) + (int64_t{sizeof(PanelEnd)} / PanelEnd::kPoints);
    return {point, (PanelEnd::kPoints * point) + (8 * dimensions) + kCacheLine};
  }

  Codes(std::byte* memory, int64_t dimensions) : runs(ceil_div(dimensions, 4)) {
    Arena arena(memory);
    centre = arena.take<double>(dimensions);
    panels = arena.take<std::byte>(0);
  }

  std::byte* panel_of(int64_t point) const {
    return panels + (point / PanelEnd::kPoints * (code_bytes() + int64_t{sizeof(PanelEnd)}));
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
    auto& end = *reinterpret_cast<PanelEnd*>(panel + code_bytes());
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

  /// The runs of 4 features in a point.
  int64_t runs;
  /// Points are rounded after this is taken away.
  double* centre;
  std::byte* panels;

 private:
  int64_t code_bytes() const { return 4 * runs * PanelEnd::kPoints; }
};

}  // namespace lanefold::detail::spatial
