// The inner loop of reductions. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// The program takes the states and then the inputs, and gives the next states.
template <size_t N, size_t U, class Initial, class Program>
struct ReduceLoop;

template <size_t N, size_t U, class... Start, class... Operand, class... P, class... Next>
struct ReduceLoop<N, U, expr::Node<op::Outputs, void, Start...>,
                  Program<List<Operand...>, List<P...>, expr::Node<op::Outputs, void, Next...>>> {
  static constexpr size_t kStates = sizeof...(Start);
  static constexpr size_t kInputs = sizeof...(Operand) - kStates;
  static_assert(kStates <= kMaxStates, "lanefold: a reducer's state has at most 4 values");

  template <class T>
  static HWY_INLINE void write(const Pack<T, N, U>& pack, T* to, int64_t skipped) {
    if (skipped == 0) {
      store(pack, to);
      return;
    }
    const Tag<T, N> d;
    LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u, to += N) {
      const auto kept = hn::FirstN(d, HWY_MIN(HWY_MAX(skipped - int64_t(u * N), 0), int64_t{N}));
      hn::StoreU(hn::IfThenElse(kept, hn::LoadU(d, to), pack.v[u]), d, to);
    }
  }

  template <size_t... S, size_t... I>
  static HWY_INLINE void block(const ReduceArgs& args, int64_t index, const Param* params,
                               std::index_sequence<S...> /*states*/,
                               std::index_sequence<I...> /*inputs*/) {
    Inputs<N, U, Operand...> operands;
    auto& values = operands.values;
    const Slots<TypeOf<Start>*...> states{
        {reinterpret_cast<TypeOf<Start>*>(args.states[S]) + (index * N * U)}...};
    ((slot<S>(values).parts[0] = args.fresh ? splat<TypeOf<Start>, N, U>(value_of(Start{}))
                                            : load<TypeOf<Start>, N, U>(slot<S>(states))),
     ...);
    const std::byte* inputs[] = {args.inputs[I] + (index * args.block_pitch[I])...};
    for (int64_t row = args.rows; row > 0; --row) {
      ((slot<kStates + I>(values) = slot<kStates + I>(values).read(inputs[I]),
        inputs[I] += args.row_pitch[I]),
       ...);
      const Slots<Pack<TypeOf<Next>, N, U>...> next{{evaluate<Next>(operands.scope(params))}...};
      ((slot<S>(values).parts[0] = slot<S>(next)), ...);
    }
    (write(slot<S>(values).parts[0], slot<S>(states), args.skipped_lanes), ...);
  }

  static HWY_FLATTEN void run(const ReduceArgs& args, const Param* params, Context /*unused*/) {
    const LocalParams<sizeof...(P)> local(params);
    for (int64_t index = 0; index < args.blocks; ++index) {
      block(args, index, local.values, std::make_index_sequence<kStates>{},
            std::make_index_sequence<kInputs>{});
    }
  }
};

template <class Reduction>
struct ReduceLoops;

template <class Initial, class... Operand, class Params, class Next, class Merge, class Finish,
          class Stored>
struct ReduceLoops<
    Reduction<Initial, Program<List<Operand...>, Params, Next>, Merge, Finish, Stored>> {
  static constexpr size_t kLanes = kLanesOfWidth<std::max({kLaneBytes<Operand>..., kWidest<Next>})>;
  // A light step waits on its own result, so it needs more vectors in flight.
  static constexpr size_t kVectors = kCost<Next> <= 6 && kLanes <= 16 ? 4 : 2;

  static constexpr ReduceKernel kKernel = {
      .fold =
          {&ReduceLoop<kLanes, kVectors, Initial, Program<List<Operand...>, Params, Next>>::run},
      .merge = {&ReduceLoop<kLanes, kVectors, Initial, Merge>::run},
      .finish = MapLoop<Finish>::kKernel,
      .step = kLanes * kVectors,
      .cost = kCost<Next>};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
