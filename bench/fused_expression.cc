// A user's own operators, built as a module that the benchmark loads with ctypes.
#include <cstdint>
#include <exception>
#include <string>

#include "lanefold/define.h"

namespace {

const lanefold::Operator kScaledLength = lanefold::compile(lanefold::elementwise<lanefold::kFloats>(
    "scaled_length", {"a", "b", "c"},
    [](auto a, auto b, auto c) { return sqrt((a * a) + (b * b)) * c; }));

const lanefold::Operator kSwiglu = lanefold::compile(lanefold::elementwise<lanefold::kFloats>(
    "swiglu", {"x", "gate"}, [](auto x, auto gate) { return x * gate / (1 + exp(-gate)); }));

// No exception may reach ctypes. Returns null, or the message.
template <class Work>
const char* message_of(Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string message;
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const char* expression_run(
    float* out, const float* a, const float* b, const float* c, int64_t count) {
  return message_of([=] {
    const lanefold::Dims shape{count};
    kScaledLength.into({lanefold::View(out, shape)},
                       {lanefold::ConstView(a, shape), lanefold::ConstView(b, shape),
                        lanefold::ConstView(c, shape)});
  });
}

extern "C" __attribute__((visibility("default"))) const char* swiglu_run(float* out, const float* x,
                                                                         const float* gate,
                                                                         int64_t count) {
  return message_of([=] {
    const lanefold::Dims shape{count};
    kSwiglu.into({lanefold::View(out, shape)},
                 {lanefold::ConstView(x, shape), lanefold::ConstView(gate, shape)});
  });
}

// The module has its own copy of the library, which Python's set_num_threads does not reach.
extern "C" __attribute__((visibility("default"))) const char* expression_set_threads(
    int64_t count) {
  return message_of([=] { lanefold::set_num_threads(count); });
}
