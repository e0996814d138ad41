// The reduce schedule. Threads fold their values in order, and a team merges its threads' states
// as a tree: across warps in shared memory, and then within one by shuffles.
#pragma once

#include "lanefold/detail/cuda/memory.h"

namespace lanefold::detail::cuda {

template <class Request>
struct ReduceKernel;

template <class... Start, class... Operand, class P, class Next, class Merge, class FinishInputs,
          class Result, class... Stored>
struct ReduceKernel<Reduction<
    expr::Node<op::Outputs, void, Start...>, Program<List<Operand...>, P, Next>, Merge,
    Program<FinishInputs, List<>, expr::Node<op::Outputs, void, Result>>, List<Stored...>>> {
  static constexpr size_t kStates = sizeof...(Start);
  static constexpr size_t kInputs = sizeof...(Stored) - 1;
  using State = Slots<TypeOf<Start>...>;
  using States = std::index_sequence_for<Start...>;
  template <size_t I>
  using StoredAt = TypeAt<I, List<Stored...>>;
  template <size_t I>
  using InputAt = TypeAt<kStates + I, List<Operand...>>;

  static LANEFOLD_DEVICE State initial() { return {{evaluate<Start>(0)}...}; }

  template <size_t... S>
  static LANEFOLD_DEVICE State merge(const State& a, const State& b, std::index_sequence<S...>) {
    return evaluate<Merge>(cuda::bind(nullptr, slot<S>(a)..., slot<S>(b)...));
  }

  // The values of one output, among the inputs.
  struct FromInputs {
    static constexpr int kUnroll = kCost<Next> <= 12 ? 8 : 1;
    const ReduceArgs& args;
    std::byte* first[kInputs];

    LANEFOLD_DEVICE FromInputs(const ReduceArgs& call, int64_t output) : args(call) {
      LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kInputs; ++i) first[i] = args.data[i];
      advance(first, args.space, args.kept, output);
    }

    template <size_t... S, size_t... I>
    LANEFOLD_DEVICE State step(const State& state, std::byte* const (&at)[kInputs],
                               std::index_sequence<S...>, std::index_sequence<I...>) const {
      return evaluate<Next>(Binder<Operand...>::scope(
          args.params, {slot<S>(state)}..., read_element<InputAt<I>, StoredAt<I>>(at[I])...));
    }

    LANEFOLD_DEVICE State fold(int64_t position, int count) const {
      constexpr std::make_index_sequence<kInputs> kEachInput;
      State state = initial();
      std::byte* at[kInputs];
      if (is_one_axis(args.reduced)) {
        const int64_t* const strides = args.space.strides[args.reduced.first];
        LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kInputs; ++i) at[i] =
            first[i] + (position * strides[i]);
        LANEFOLD_UNROLL_BY(kUnroll) for (int k = 0; k < count; ++k) {
          state = step(state, at, States{}, kEachInput);
          LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kInputs; ++i) at[i] += strides[i] * args.team;
        }
        return state;
      }
      LANEFOLD_UNROLL_BY(1) for (int k = 0; k < count; ++k, position += args.team) {
        LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kInputs; ++i) at[i] = first[i];
        advance(at, args.space, args.reduced, position);
        state = step(state, at, States{}, kEachInput);
      }
      return state;
    }
  };

  // The values of one output, among an earlier launch's partial states.
  struct FromPartials {
    const ReduceArgs& args;
    int64_t output;

    template <size_t... S>
    LANEFOLD_DEVICE State read(int64_t index, std::index_sequence<S...>) const {
      return {{reinterpret_cast<const TypeOf<Start>*>(args.earlier[S])[index]}...};
    }

    LANEFOLD_DEVICE State fold(int64_t position, int count) const {
      State state = initial();
      int64_t index = (output * args.reduced.size) + position;
      LANEFOLD_UNROLL_BY(4) for (int k = 0; k < count; ++k, index += args.team) {
        state = merge(state, read(index, States{}), States{});
      }
      return state;
    }
  };

  template <size_t... S>
  static LANEFOLD_DEVICE void write(const ReduceArgs& args, const State& state, int64_t output,
                                    int64_t chunk, std::index_sequence<S...>) {
    if (args.chunks.value > 1) {
      const int64_t index = (output * args.chunks.value) + chunk;
      ((reinterpret_cast<TypeOf<Start>*>(args.partials[S])[index] = slot<S>(state)), ...);
    } else {
      write_element<TypeOf<Result>, StoredAt<kInputs>>(
          evaluate<Result>(cuda::bind(nullptr, slot<S>(state)...)),
          args.data[kInputs] + offset_of(args.space, args.kept, output, kInputs));
    }
  }

  template <class Source>
  struct Pass : KernelBody<ReduceArgs> {
    struct Shared {
      State states[kThreads];
    };

    // Members of a team are `unit` threads apart. The first gets the result.
    static LANEFOLD_DEVICE State merge_team(State state, int team, int member, int unit,
                                            Shared& shared) {
      LANEFOLD_UNROLL_BY(1) for (int half = team / 2; half > 0; half /= 2) {
        State other = state;
        if (half * unit >= kWarp) {
          barrier();
          shared.states[thread_index()] = state;
          barrier();
          if (member < half) other = shared.states[thread_index() + (half * unit)];
        } else {
          other = from_lane(state, lane_index() + (half * unit));
        }
        if (member < half) state = merge(state, other, States{});
      }
      return state;
    }

    static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
      const int team = args.team;
      const int teams = kThreads / team;
      const int member = args.team_is_adjacent ? thread_index() % team : thread_index() / teams;
      const int place = args.team_is_adjacent ? thread_index() / team : thread_index() % teams;
      LANEFOLD_UNROLL_BY(1) for (int64_t unit = block_index();; unit += block_count()) {
        int64_t group = unit;
        const int64_t chunk = take_digit(group, args.chunks);
        if (group * teams >= args.kept.size) break;
        const int64_t output = (group * teams) + place;
        const int64_t first = (chunk * args.chunk_size) + member;
        const int64_t end = smaller((chunk + 1) * args.chunk_size, args.reduced.size);
        const int count =
            output < args.kept.size ? (static_cast<int>(end - first) + team - 1) / team : 0;
        State state = initial();
        if (count > 0) {
          const Source source{args, output};
          LANEFOLD_UNROLL_BY(1) for (int done = 0; done < count; done += kReduceRun) {
            state = merge(
                state,
                source.fold(first + (int64_t{done} * team), smaller(count - done, int{kReduceRun})),
                States{});
          }
        }
        state = merge_team(state, team, member, args.team_is_adjacent ? 1 : teams, shared);
        if (member == 0 && output < args.kept.size) write(args, state, output, chunk, States{});
      }
    }
  };
};

}  // namespace lanefold::detail::cuda
