#include "backend/cpu/pairwise/adder.h"

#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/cpu/dispatch.h"

namespace lanefold::detail::cpu {
namespace {

struct AddPlainly {
  constexpr auto operator()(auto high, auto value) const { return high + value; }
};
struct AddCompensated {
  constexpr auto operator()(auto high, auto low, auto value) const {
    return expr::outputs(low + rounded_away(high, value, high + value), high + value);
  }
};
struct Correct {
  constexpr auto operator()(auto high, auto low) const { return high + where(isnan(low), 0, low); }
};

}  // namespace

template <class T>
Adder<T>::Adder(CpuTarget target)
    : plain_(map_kernel<TraceProgram<AddPlainly, List<T, T>>>(target)),
      compensated_(map_kernel<TraceProgram<AddCompensated, List<T, T, T>>>(target)),
      correction_(map_kernel<TraceProgram<Correct, List<T, T>>>(target)) {}

template <class T>
void Adder<T>::add(Tile<T> high, Tile<T> low, Tile<T> values, int64_t rows, int64_t length) const {
  if (high.pitch == length && values.pitch == length) length *= std::exchange(rows, 1);
  if (low.data == nullptr)
    run_map(plain_, nullptr, rows, length, high, values, high);
  else
    run_map(compensated_, nullptr, rows, length, high, low, values, low, high);
}

template <class T>
void Adder<T>::correct(T* high, T* low, int64_t count) const {
  const Tile<T> totals{high, 0};
  run_map(correction_, nullptr, 1, count, totals, Tile<T>{low, 0}, totals);
}

template class Adder<float>;
template class Adder<double>;

}  // namespace lanefold::detail::cpu
