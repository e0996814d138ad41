#include "damage.h"

#include <bit>
#include <cmath>

namespace lanefold::fuzz {
namespace {

void damage_axes(Choices& choices, Operand& operand) {
  Shape& shape = operand.shape;
  const size_t axis = choices.below(std::ssize(shape) + 1);
  if (axis == shape.size()) {
    const auto place = shape.begin() + choices.below(std::ssize(shape) + 1);
    shape.insert(place, choices.pick({1, 1, 14, 17}), 1);
  } else if (choices.one_in(4)) {
    shape.erase(shape.begin() + static_cast<int64_t>(axis));
  } else if (choices.one_in(2)) {
    shape[axis] = choices.any_integer();
  } else {
    if (!operand.strides) operand.strides.emplace(shape.size(), 1);
    (*operand.strides)[axis] = choices.any_integer();
  }
  if (operand.strides) operand.strides->resize(shape.size(), 1);
}

void damage_operand(Choices& choices, Operand& operand) {
  switch (choices.below(12)) {
    case 0:
    case 1:
      operand.dtype = to_dlpack(choices.among(kTypes));
      break;
    case 2:
      operand.dtype = {static_cast<uint8_t>(choices.below(20)),
                       choices.pick<uint8_t>({0, 1, 8, 16, 24, 32, 64, 128, 255}),
                       choices.pick<uint16_t>({0, 1, 1, 4, 65535})};
      break;
    case 3:
      operand.device = {static_cast<DLDeviceType>(choices.below(16)),
                        static_cast<int32_t>(choices.any_integer())};
      break;
    case 4:
      if (choices.one_in(2))
        operand.impossible_rank = choices.pick({-1, 17, INT32_MIN, INT32_MAX});
      else
        operand.null_shape = true;
      break;
    default:
      damage_axes(choices, operand);
  }
}

void damage_attributes(Choices& choices, std::vector<Attribute>& attributes) {
  if (attributes.empty() || choices.one_in(3)) {
    attributes.push_back({choices.pick<std::string>(
        {"p", "root", "k", "exclude_self", "temperature", "needs_x1", "needs_bias", "axis",
         "keepdims", "method", "", "P", "%s%n", std::string(3000, 'x')})});
    std::swap(attributes.back(), choices.among(attributes));
  }
  Attribute& attribute = choices.among(attributes);
  if (choices.one_in(16)) attribute.name.reset();
  if (choices.one_in(2)) attribute.kind = static_cast<int32_t>(choices.between(-1, 5));
  attribute.integer = choices.any_integer();
  attribute.real =
      choices.pick<double>({std::nan(""), HUGE_VAL, -HUGE_VAL, -1, -0.0, 0, 1, -2.5, 0x1p63, 1e308,
                            5e-324, std::bit_cast<double>(choices.random_bits())});
  attribute.integers.resize(choices.pick({0, 1, 2, 3, 17}));
  for (int64_t& axis : attribute.integers)
    axis = choices.one_in(4) ? choices.any_integer() : choices.between(-2, 2);
  if (choices.one_in(16))
    attributes.erase(attributes.begin() + choices.below(std::ssize(attributes)));
}

}  // namespace

void damage_operands(Choices& choices, Operands& operands) {
  if (operands.empty() || choices.one_in(12)) operands.emplace_back();
  std::optional<Operand>& chosen = choices.among(operands);
  if (!chosen)
    chosen = operands[0].value_or(Operand{to_dlpack(choices.among(kTypes)), {}});
  else if (choices.one_in(12))
    chosen.reset();
  else if (choices.one_in(12))
    std::swap(chosen, choices.among(operands));
  else
    damage_operand(choices, *chosen);
}

void damage_call(Choices& choices, Call& call) {
  if (choices.one_in(32))
    call.op = choices.pick<std::string>(
        {"", call.op + "_backward", "cdist", "%s", std::string(3000, 'x')});
  else if (choices.one_in(2))
    damage_operands(choices, call.inputs);
  else
    damage_attributes(choices, call.attributes);
}

}  // namespace lanefold::fuzz
