// From the points that a packet has listed to each lane's own pairs, with no branch on single
// pairs. Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class U>
class Dealing {
  using D = hn::ScalableTag<U>;
  using Words = hn::ScalableTag<uint32_t>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  static constexpr int64_t kWords = hn::MaxLanes(Words{});

 public:
  static HWY_FLATTEN int64_t set_aside(const Tree<U>& given, const Packet<U>& listed, int64_t count,
                                       U least, Deal<U>& deal) {
    const Tree<U> tree = given;
    const Packet<U> packet = listed;
    const auto certain = hn::Load(D{}, packet.certain);
    const auto first_column = static_cast<uint32_t>(deal.first_column);
    int64_t doubts = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto value = hn::Load(D{}, packet.values + (i * kLanes));
      const uint32_t sure =
          bits_of(D{}, hn::And(hn::Ge(value, hn::Set(D{}, least)), hn::Le(value, certain)));
      const uint32_t mask = packet.masks[i];
      deal.masks[i] = mask & sure;
      deal.columns[i] = first_column + static_cast<uint32_t>(tree.row(packet.positions[i]));
      packet.masks[i] = mask & ~sure;
      deal.places[doubts] = static_cast<uint32_t>(i);
      doubts += (mask & ~sure) != 0 ? 1 : 0;
    }
    std::fill_n(&deal.masks[count], kWords, 0);
    deal.count = count;
    return doubts;
  }

  static HWY_FLATTEN int64_t take_lane(const Packet<U>& packet, int lane, LaneWants wants,
                                       Deal<U>& deal) {
    const auto all = [](int64_t value)
                         HWY_ATTR { return hn::Set(Words{}, static_cast<uint32_t>(value)); };
    int64_t taken = 0;
    auto places = hn::Iota(Words{}, 0);
    for (int64_t i = 0, count = deal.count; i < count; i += kWords) {
      const auto columns = hn::LoadU(Words{}, &deal.columns[i]);
      const auto takes = hn::AndNot(
          hn::Or(hn::Eq(columns, all(wants.self)), hn::Lt(columns, all(wants.first_column))),
          hn::TestBit(hn::LoadU(Words{}, &deal.masks[i]), all(1 << lane)));
      hn::StoreU(hn::Compress(columns, takes), Words{}, &deal.own_columns[taken]);
      hn::StoreU(hn::Compress(places, takes), Words{}, &deal.places[taken]);
      taken += hn::CountTrue(Words{}, takes);
      places = hn::Add(places, all(kWords));
    }
    if (!wants.values) return taken;
    const U* const values = packet.values + lane;
    for (int64_t i = 0; i < taken; ++i) deal.own_values[i] = values[deal.places[i] * kLanes];
    std::fill_n(&deal.own_values[taken], kLanes, 1);
    for (int64_t i = 0; wants.roots && i < taken; i += kLanes)
      hn::StoreU(hn::Sqrt(hn::LoadU(D{}, &deal.own_values[i])), D{}, &deal.own_values[i]);
    return taken;
  }
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
