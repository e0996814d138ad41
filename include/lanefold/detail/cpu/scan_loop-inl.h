// Finds the few values that are below a limit. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class T>
struct Scan {
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;
  static constexpr int64_t kStep = 4 * kLanes;

  static int64_t run(const void* values, int64_t first, int64_t end, double limit) {
    const Tag<T, kLanes> d;
    const T* const from = static_cast<const T*>(values);
    const auto limits = splat<T, kLanes, 4>(static_cast<T>(limit));
    for (; first + kStep <= end; first += kStep) {
      if (any_of(apply_each<op::Less, Mask<T>>(load<T, kLanes, 4>(from + first), limits))) break;
    }
    for (; first + int64_t{kLanes} <= end; first += kLanes) {
      const auto below = hn::Lt(hn::LoadU(d, from + first), limits.v[0]);
      if (!hn::AllFalse(d, below)) return first + hn::FindFirstTrue(d, below);
    }
    while (first < end && !(from[first] < static_cast<T>(limit))) ++first;
    return first;
  }

  static constexpr ScanLoop kKernel = &run;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
