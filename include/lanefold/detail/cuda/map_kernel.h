// The map schedule.
#pragma once

#include <numeric>

#include "lanefold/detail/cuda/memory.h"

namespace lanefold::detail::cuda {

template <class Request>
struct MapKernel;

template <class... Input, class P, class... Output, class... Stored>
struct MapKernel<Mapping<Program<List<Input...>, P, expr::Node<op::Outputs, void, Output...>>,
                         List<Stored...>>> {
  static constexpr size_t kInputs = sizeof...(Input);
  static constexpr size_t kOperands = sizeof...(Stored);
  template <size_t I>
  using StoredAt = TypeAt<I, List<Stored...>>;
  using Inputs = std::index_sequence_for<Input...>;
  using Outputs = std::index_sequence_for<Output...>;

  /// The fewest elements that fill whole 16-byte words in every operand.
  static constexpr int kPacket = std::max({16 / std::gcd(16, int{kElementBytes<Stored>})...});
  template <class T>
  using Packet = Values<Lane<typename Parts<T>::Part>, kPacket * Parts<T>::kCount>;

  template <size_t... I, size_t... O>
  static LANEFOLD_DEVICE void apply(const Param* params, std::byte* const (&at)[kOperands],
                                    std::index_sequence<I...>, std::index_sequence<O...>) {
    const auto scope = Binder<Input...>::scope(params, read_element<Input, StoredAt<I>>(at[I])...);
    (write_element<TypeOf<Output>, StoredAt<kInputs + O>>(evaluate<Output>(scope), at[kInputs + O]),
     ...);
  }

  struct Dense : KernelBody<DenseMapArgs> {
    template <size_t... I, size_t... O>
    static LANEFOLD_DEVICE void packet(const Args& args, int64_t first, std::index_sequence<I...>,
                                       std::index_sequence<O...>) {
      const Slots<Packet<StoredAt<I>>...> inputs{
          {load_wide<Lane<typename Parts<StoredAt<I>>::Part>, kPacket * Parts<Input>::kCount>(
              args.data[I] + (first * kElementBytes<StoredAt<I>>))}...};
      Slots<Packet<StoredAt<kInputs + O>>...> outputs;
      LANEFOLD_UNROLL_ALL for (int k = 0; k < kPacket; ++k) {
        const auto scope = Binder<Input...>::scope(
            args.params,
            read_element<Input, StoredAt<I>>(slot<I>(inputs).at + (k * Parts<Input>::kCount))...);
        (write_element<TypeOf<Output>, StoredAt<kInputs + O>>(
             evaluate<Output>(scope), slot<O>(outputs).at + (k * Parts<TypeOf<Output>>::kCount)),
         ...);
      }
      (store_wide(slot<O>(outputs),
                  args.data[kInputs + O] + (first * kElementBytes<StoredAt<kInputs + O>>)),
       ...);
    }

    static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
      const int64_t whole = args.count / kPacket * kPacket;
      LANEFOLD_UNROLL_BY(1)
      for (int64_t first = grid_thread() * kPacket; first < whole;
           first += grid_threads() * kPacket)
        packet(args, first, Inputs{}, Outputs{});
      if (const int64_t index = whole + grid_thread(); index < args.count) {
        size_t operand = 0;
        std::byte* const at[] = {(args.data[operand++] + (index * kElementBytes<Stored>))...};
        apply(args.params, at, Inputs{}, Outputs{});
      }
    }
  };

  struct Strided : KernelBody<StridedMapArgs> {
    static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
      LANEFOLD_UNROLL_BY(1)
      for (int64_t index = grid_thread(); index < args.count; index += grid_threads()) {
        std::byte* at[kOperands];
        LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kOperands; ++i) at[i] = args.data[i];
        advance(at, args.space, args.axes, index);
        apply(args.params, at, Inputs{}, Outputs{});
      }
    }
  };
};

}  // namespace lanefold::detail::cuda
