// The operations of a formula that is a value rather than a type.
#pragma once

#include <cstdint>

namespace lanefold::detail {

/// Every value is as wide as the formula's float type. A condition has all its bits set, or none.
enum class Opcode : uint8_t {
  // Leaves.
  kInput,
  kParam,
  kConstant,
  kBits,

  // What an evaluator must offer. scalar.h says what each means.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kNeg,
  kAbs,
  kSqrt,
  kFma,
  kMulAdd,
  /// Unlike in compiled code, a NaN in either operand gives the second.
  kQuickMin,
  kQuickMax,
  kEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
  kXor,
  kNot,
  kWhere,
  kIntegerAdd,
  kIntegerSub,
  kShiftLeft,
  kShiftRight,
  /// For 64-bit values.
  kPopCount,
  /// (condition, usual, arguments of the rare code...)
  kRarely,
  // Only rare code has these.
  kLibrarySin,
  kLibraryCos,
  kLibraryTan,
  kLibraryFmod,

  // Functions with a derivative rule. Each is lowered from its one formula.
  kMin,
  kMax,
  kSign,
  kCopysign,
  kRint,
  kFloor,
  kFloorMod,
  kHypot,
  kPow,
  kExp,
  kExp2,
  kExpm1,
  kLog,
  kLog2,
  kLog1p,
  kTanh,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan2,
  kErfc,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kLog10,
  kCbrt,
  kLogAddExp,
  /// The chain rule's product and quotient, in which a factor that is exactly 0 always wins.
  kTimes,
  kOver,
  /// A product in which only the second factor wins where it is exactly 0.
  kMasked,
  /// The inverse of the largest normal power of two within a magnitude.
  kInverseScale,
  /// From the integer in a value's bits to a float.
  kCountAsReal,
  /// 2^x up to x = 127, a few ULP less accurate than kExp2, and 0 soon below the normal range.
  kQuickExp2,
  /// (value, surrogate): the value, with the surrogate's derivatives, or with none. With a third
  /// operand, they are multiplied by that.
  kDerivedAs,

  // Along an axis: (term, second factor, where it is needed).
  kSum,
  kLargest,
  kSmallest,
  kDot,
  kSquaredDistance,
  /// (rows, columns, absent, weights): the gradient of the weighted kSquaredDistances, in the side
  /// that is not summed over.
  kSquaredDistanceSlope,
  kIntegerSum,

  // From a row to a row.
  kTransform,
  kPackBits,

  kNone
};

}  // namespace lanefold::detail
