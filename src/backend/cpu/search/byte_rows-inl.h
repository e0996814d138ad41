// For points whose bytes, less a centre, are their codes. Included once for each target, by
// loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

inline int8_t code_of(const ByteRows& rows, int64_t point, int64_t feature) {
  return static_cast<int8_t>(static_cast<int>(rows.at(point)[feature]) - rows.centre[feature]);
}

inline void turn_bytes(const ByteRows& rows, int64_t first, std::byte* panel) {
  constexpr int64_t kPoints = PanelEnd::kPoints;
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<int8_t> d;
  std::array<const float*, kPoints> words;  // NOLINT(*-member-init)
  for (int64_t i = 0; i < kPoints; ++i) {
    words[i] = reinterpret_cast<const float*>(rows.at(first + i));
    for (int64_t at = 0; at < rows.features; at += kCacheLine)
      __builtin_prefetch(rows.at(first + kPoints + i) + at);
  }
  for (; done + 16 <= rows.features; done += 16) {
    for (size_t lane = 0; lane < words.size(); lane += Transpose<float>::kLanes)
      Transpose<float>::transpose_block(&words[lane], done / 4,
                                        reinterpret_cast<float*>(panel) + lane, kPoints);
    for (int64_t run = done; run < done + 16; run += 4) {
      const auto centre = hn::BitCast(
          d, hn::Set(hn::ScalableTag<int32_t>(), read_at<int32_t>(bytes_of(rows.centre + run))));
      auto* const codes = reinterpret_cast<int8_t*>(panel + (run * kPoints));
      for (size_t i = 0; i < 4 * kPoints; i += hn::MaxLanes(d))
        hn::Store(hn::Sub(hn::Load(d, codes + i), centre), d, codes + i);
    }
  }
#endif
  for (int64_t point = 0; point < kPoints; ++point) {
    for (int64_t i = done; i < round_up(rows.features, 4); ++i)
      write_at(panel + (round_down(i, 4) * kPoints) + (4 * point) + (i % 4),
               i < rows.features ? code_of(rows, first + point, i) : int8_t{0});
  }
}

template <class Products>
HWY_FLATTEN void multiply_bytes(const ByteRows& given, const uint8_t* query, int32_t* products) {
  const ByteRows rows = given;
  for (int64_t point = 0; point < rows.count; ++point) {
    int64_t done = 0;
    int32_t product = 0;
#if HWY_TARGET != HWY_SCALAR
    const hn::ScalableTag<int8_t> d;
    const typename Products::Words words;
    constexpr auto kBytes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<int8_t>()));
    const auto* const row = reinterpret_cast<const int8_t*>(rows.at(point));
    const std::byte* const ahead = rows.at(point + PanelEnd::kPoints);
    auto sum = hn::Zero(words);
    const auto add = [&](int64_t at, auto masked) HWY_ATTR {
      __builtin_prefetch(ahead + at);
      const auto codes = masked(hn::Sub(hn::LoadU(d, row + at), hn::LoadU(d, rows.centre + at)));
      sum = Products::add_products(
          sum, hn::BitCast(words, hn::LoadU(d, reinterpret_cast<const int8_t*>(query) + at)),
          hn::BitCast(words, codes));
    };
    for (; done + kBytes <= rows.features; done += kBytes)
      add(done, [](auto all) HWY_ATTR { return all; });
    if (done > 0 && done < rows.features) {
      const auto seen = hn::FirstN(d, done + kBytes - rows.features);
      add(rows.features - kBytes, [&](auto all) HWY_ATTR { return hn::IfThenZeroElse(seen, all); });
      done = rows.features;
    }
    product = hn::GetLane(hn::SumOfLanes(words, sum));
#endif
    for (; done < rows.features; ++done) product += query[done] * code_of(rows, point, done);
    products[point] = product;
  }
}

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
