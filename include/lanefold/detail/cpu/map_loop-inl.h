// The elementwise inner loop. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// The parts of N * U elements of type T, each part in vectors of its own.
template <class T, size_t N, size_t U>
struct Unzipped {
  using Part = typename Parts<T>::Part;
  static constexpr size_t kCount = Parts<T>::kCount;
  Pack<Part, N, U> parts[kCount];

  static HWY_INLINE Unzipped read(const std::byte* bytes) {
    const Tag<Part, N> d;
    Unzipped result;
    auto& p = result.parts;
    LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) {
      const auto* from = reinterpret_cast<const Lane<Part>*>(bytes) + (u * N * kCount);
      if constexpr (kCount == 1)
        p[0].v[u] = hn::LoadU(d, from);
      else if constexpr (kCount == 2)
        hn::LoadInterleaved2(d, from, p[0].v[u], p[1].v[u]);
      else if constexpr (kCount == 3)
        hn::LoadInterleaved3(d, from, p[0].v[u], p[1].v[u], p[2].v[u]);
      else
        hn::LoadInterleaved4(d, from, p[0].v[u], p[1].v[u], p[2].v[u], p[3].v[u]);
    }
    return result;
  }

  HWY_INLINE void write(std::byte* bytes) const {
    const Tag<Part, N> d;
    const auto& p = parts;
    LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) {
      auto* to = reinterpret_cast<Lane<Part>*>(bytes) + (u * N * kCount);
      if constexpr (kCount == 1)
        hn::StoreU(p[0].v[u], d, to);
      else if constexpr (kCount == 2)
        hn::StoreInterleaved2(p[0].v[u], p[1].v[u], d, to);
      else
        hn::StoreInterleaved3(p[0].v[u], p[1].v[u], p[2].v[u], d, to);
    }
  }
};

inline constexpr int64_t kFetchAhead = 1024;

/// Asks for the kBytes that lie `ahead` bytes on from `from`, which may be past the data's end.
template <size_t kBytes>
HWY_INLINE void fetch(const void* from, int64_t ahead = kFetchAhead) {
  LANEFOLD_UNROLL for (size_t line = 0; line < kBytes; line += 64)
      hwy::Prefetch(static_cast<const std::byte*>(from) + ahead + line);
}

// Writes one output, and says whether it is a raised flag.
template <class E>
struct Writer {
  template <class S>
  static HWY_INLINE bool run(const S& scope, std::byte* to, [[maybe_unused]] bool streams) {
    using T = TypeOf<E>;
    const auto pack = evaluate<E>(scope);
    auto* const lanes = reinterpret_cast<Lane<T>*>(to);
    if constexpr (kAvxTarget && S::kLanes * sizeof(T) >= 16) {
      if (HWY_UNLIKELY(streams)) {
        LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u)
            hn::Stream(pack.v[u], Tag<T, S::kLanes>(), lanes + (u * S::kLanes));
        return false;
      }
    }
    store(pack, lanes);
    return false;
  }
};
template <class T, class... Part>
struct Writer<expr::Node<op::Group, T, Part...>> {
  template <class S>
  static HWY_INLINE bool run(const S& scope, std::byte* to, bool /*streams*/) {
    Unzipped<T, S::kLanes, S::kVectors>{{evaluate<Part>(scope)...}}.write(to);
    return false;
  }
};
template <class Condition>
struct Writer<expr::Node<op::Flag, void, Condition>> {
  template <class S>
  static HWY_INLINE bool run(const S& scope, std::byte* /*to*/, bool /*streams*/) {
    return any_of(evaluate<Condition>(scope));
  }
};

/// Reads a program's inputs and binds its placeholders to them.
template <size_t N, size_t U, class... Input>
struct Inputs {
  Slots<Unzipped<Input, N, U>...> values;

  template <size_t... I>
  static HWY_INLINE Inputs read(std::byte* const* data, int64_t index,
                                std::index_sequence<I...> /*inputs*/) {
    return {{{Unzipped<Input, N, U>::read(data[I] + (index * kElementBytes<Input>))}...}};
  }
  static HWY_INLINE Inputs read(std::byte* const* data, int64_t index) {
    return read(data, index, std::index_sequence_for<Input...>{});
  }

  template <size_t... kPart>
  HWY_INLINE auto scope(const Param* params, std::index_sequence<kPart...> /*parts*/) const {
    return bind(params,
                slot<kInputOf<kPart, Input...>>(values).parts[kPartWithin<kPart, Input...>]...);
  }
  HWY_INLINE auto scope(const Param* params) const {
    return scope(params, std::make_index_sequence<(Parts<Input>::kCount + ...)>{});
  }
};

template <class Program>
struct MapLoop;

template <class... Input, class... P, class... Output>
struct MapLoop<Program<List<Input...>, List<P...>, expr::Node<op::Outputs, void, Output...>>> {
  static constexpr size_t kLanes =
      kLanesOfWidth<std::max({kLaneBytes<Input>..., kWidest<Output>...})>;
  static constexpr size_t kVectors = ((Parts<Input>::kCount > 2) || ...) ? 1 : kPanelVectors;
  static constexpr int64_t kStep = kLanes * kVectors;
  static constexpr size_t kInputs = sizeof...(Input);
  // A flag comes last and has no memory.
  static constexpr size_t kOperands = kInputs + (!kIsNode<Output, op::Flag> + ...);
  static_assert(kInputs + sizeof...(Output) <= kMaxOperands,
                "lanefold: a formula has at most 12 inputs and outputs");

  template <size_t... I>
  static HWY_INLINE void fetch_inputs(const MapArgs& args, std::byte* const* data, int64_t index,
                                      bool streams, std::index_sequence<I...> /*inputs*/) {
    (fetch<kStep * kElementBytes<Input>>(data[I] + (index * kElementBytes<Input>),
                                         streams ? kFetchAhead : args.rows_ahead * args.pitch[I]),
     ...);
  }

  template <size_t... I>
  static HWY_INLINE bool step(std::byte* const* data, int64_t index, const Param* params,
                              bool streams, std::index_sequence<I...> /*outputs*/) {
    const auto inputs = Inputs<kLanes, kVectors, Input...>::read(data, index);
    const auto scope = inputs.scope(params);
    bool flagged = false;
    ((flagged |= Writer<Output>::run(
          scope,
          kInputs + I < kOperands ? data[kInputs + I] + (index * kElementBytes<TypeOf<Output>>)
                                  : nullptr,
          streams && sizeof...(Output) == 1)),
     ...);
    return flagged;
  }

  static HWY_FLATTEN void run(const MapArgs& args, const Param* params, Flagged& flagged,
                              Context /*unused*/) {
    const LocalParams<(Parts<P>::kCount + ... + 0)> local(params);
    const int64_t last = args.length - kStep;
    // Only the schedules' own formulas have flags, and those work in the caches.
    const bool streams = kOperands == kInputs + sizeof...(Output) && args.streams;
    const bool fetches = streams || args.rows_ahead != 0;
    for (int64_t row = 0; row < args.rows; ++row) {
      std::byte* data[kOperands + 1] = {};
      LANEFOLD_UNROLL for (size_t i = 0; i < kOperands; ++i) data[i] =
          args.data[i] + (row * args.pitch[i]);
      for (int64_t index = 0;; index = HWY_MIN(index + kStep, last)) {
        if (HWY_UNLIKELY(fetches))
          fetch_inputs(args, data, index, streams, std::index_sequence_for<Input...>{});
        if (HWY_UNLIKELY(
                step(data, index, local.values, streams, std::index_sequence_for<Output...>{}))) {
          flagged.include({row, row + 1, index, index + kStep});
        }
        if (index == last) break;
      }
    }
    if (streams) hwy::FlushStream();
  }

  static constexpr MapKernel kKernel = {
      .loop = {&run},
      .step = kStep,
      .inputs = kInputs,
      .operands = kOperands,
      .cost = (kCost<Output> + ...),
      .element_bytes = {kElementBytes<Input>..., kElementBytes<TypeOf<Output>>...}};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
