// Counts the bits of packed rows. Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

struct BitCounting {
  /// kWords, unless it is 0, is the row's whole length.
  template <bool kOfUnion, int64_t kWords>
  static HWY_FLATTEN int64_t scan(const BitScan& given, int64_t row,
                                  std::array<int64_t, 2>& counts) {
    const BitScan args = given;
    const int64_t words = kWords != 0 ? kWords : args.bytes / 8;
    std::array<uint64_t, kWords> own{};
    LANEFOLD_UNROLL for (int64_t i = 0; i < kWords; ++i) own[i] =
        read_at<uint64_t>(args.query + (8 * i));
    const auto each_word = [&](const std::byte* point, auto operation) HWY_ATTR {
      size_t total = 0;
      LANEFOLD_UNROLL for (int64_t i = 0; i < kWords; ++i) total +=
          hwy::PopCount(operation(own[i], read_at<uint64_t>(point + (8 * i))));
      if constexpr (kWords == 0) {
        for (int64_t i = 0; i < words; ++i)
          total += hwy::PopCount(operation(read_at<uint64_t>(args.query + (8 * i)),
                                           read_at<uint64_t>(point + (8 * i))));
        for (int64_t i = 8 * words; i < args.bytes; ++i)
          total += hwy::PopCount(static_cast<uint64_t>(operation(args.query[i], point[i])));
      }
      return static_cast<int64_t>(total);
    };
    const int64_t most = (8 * args.bytes * args.share) / BitScan::kWhole;
    for (const std::byte* point = args.points + (row * args.stride); row < args.end;
         ++row, point += args.stride) {
      const int64_t differ = each_word(point, std::bit_xor());
      if (differ > most) continue;
      const int64_t either = each_word(point, std::bit_or());
      if (kOfUnion && differ * BitScan::kWhole > either * args.share) continue;
      counts = {differ, either};
      break;
    }
    return row;
  }

  template <bool kOfUnion>
  static int64_t run(const BitScan& args, int64_t row, std::array<int64_t, 2>& counts) {
    constexpr auto kScans = []<size_t... kWords>(std::index_sequence<kWords...>) {
      return std::array{&scan<kOfUnion, kWords>...};
    }(std::make_index_sequence<9>());
    return kScans[args.bytes % 8 == 0 && args.bytes <= 64 ? args.bytes / 8 : 0](args, row, counts);
  }

  static constexpr std::array<BitLoop, 2> kKernel = {&run<false>, &run<true>};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
