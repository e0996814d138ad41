// Walks a tree with one query in each lane. Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

// The steps and their order are those of the p-norms' own kernels. Each step rises with its
// operands, rounding included, so no point's value is below that of its box.
template <Embedding::Norm kNorm, class V>
HWY_INLINE V norm_step(V sum, V difference) {
  if constexpr (kNorm == Embedding::Norm::kSquares) return hn::MulAdd(difference, difference, sum);
  if constexpr (kNorm == Embedding::Norm::kSum) return hn::Add(sum, hn::Abs(difference));
  return hn::Max(sum, hn::Abs(difference));
}

/// kFixed, unless it is 0, is the number of dimensions.
template <class U, Embedding::Norm kNorm, bool kWraps, int64_t kFixed>
class TreeWalk {
  using D = hn::ScalableTag<U>;
  using V = hn::Vec<D>;
  using Word = typename Tree<U>::Word;
  using Words = hn::RebindToSigned<D>;
  using Places = hn::Vec<Words>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  static constexpr bool kSquares = kNorm == Embedding::Norm::kSquares;

  static HWY_INLINE V at(const U* vectors, int64_t i) {
    return hn::Load(D{}, vectors + (i * kLanes));
  }
  static HWY_INLINE V all(U value) { return hn::Set(D{}, value); }
  static HWY_INLINE bool any(hn::Mask<D> mask) { return !hn::AllFalse(D{}, mask); }

  static HWY_INLINE int64_t dimensions_of(const Tree<U>& tree) {
    return kFixed != 0 ? kFixed : tree.dimensions;
  }
  static HWY_INLINE V fold(const Tree<U>& tree, auto term) {
    V sum = hn::Zero(D{});
    for (int64_t i = 0; i < dimensions_of(tree); ++i) sum = norm_step<kNorm>(sum, term(i));
    return sum;
  }

  static HWY_INLINE hn::Mask<D> lanes_meeting(const Packet<U>& packet, int32_t group) {
    const Places own = hn::Load(Words{}, packet.own_groups);
    if (group == Groups::kHidden) return hn::FirstN(D{}, 0);
    return hn::RebindMask(D{}, hn::Ne(own, hn::Set(Words{}, group)));
  }
  static HWY_INLINE hn::Mask<D> unless_masked(const Packet<U>& packet, int64_t node,
                                              hn::Mask<D> lanes) {
    const int32_t* const groups = packet.groups.of_nodes;
    return groups != nullptr ? hn::And(lanes, lanes_meeting(packet, groups[node])) : lanes;
  }

  /// Calls `visit(value, position)` for some points. Several sums at once hide their latency.
  static HWY_INLINE void each_point(const Tree<U>& tree, const Packet<U>& packet, int64_t first,
                                    int64_t end, auto visit) {
    const int64_t width = dimensions_of(tree) + 1;
    const auto take = [&]<int64_t kCount>() HWY_ATTR {
      const U* const points = tree.records + (first * width);
      V sums[kCount];
      LANEFOLD_UNROLL for (V& sum : sums) sum = hn::Zero(D{});
      for (int64_t i = 0; i < width - 1; ++i) {
        const V own = at(packet.coordinates, i);
        LANEFOLD_UNROLL for (int64_t j = 0; j < kCount; ++j) {
          V d = hn::Sub(own, all(points[(j * width) + i]));
          if constexpr (kWraps)
            d = hn::Min(hn::Abs(d), hn::Sub(all(packet.periods[i]), hn::Abs(d)));
          sums[j] = norm_step<kNorm>(sums[j], d);
        }
      }
      if (const int32_t* const groups = packet.groups.of_points) {
        LANEFOLD_UNROLL for (int64_t j = 0; j < kCount; ++j) sums[j] = hn::IfThenElse(
            lanes_meeting(packet, groups[tree.row(first + j)]), sums[j], all(INFINITY));
      }
      int64_t position = first;
      LANEFOLD_UNROLL for (const V& sum : sums) visit(sum, position++);
    };
    for (; first + 4 <= end; first += 4) take.template operator()<4>();
    for (; first < end; ++first) take.template operator()<1>();
  }

  /// The least value in a box, or with kFar at least the greatest.
  template <bool kFar = false>
  static HWY_INLINE V to_box(const Tree<U>& tree, const Packet<U>& packet, const U* box) {
    return fold(tree, [&](int64_t i) HWY_ATTR {
      const V below = hn::Sub(all(box[i]), at(packet.coordinates, i));
      const V above = hn::Sub(at(packet.coordinates, i), all(box[tree.dimensions + i]));
      if constexpr (kFar) return hn::Min(below, above);
      V gap = hn::Max(below, above);
      if constexpr (kWraps)
        gap = hn::Min(gap, hn::Add(all(packet.periods[i]), hn::Min(below, above)));
      return hn::Max(gap, hn::Zero(D{}));
    });
  }

  /// The lanes that surely count all of a node. At a radius of 0 no value is sure, since squares
  /// may underflow, but copies of the query itself are.
  static HWY_INLINE hn::Mask<D> lanes_holding(const Tree<U>& tree, const Packet<U>& packet,
                                              int64_t node) {
    const auto holds = hn::Le(to_box<true>(tree, packet, tree.box(node)), at(packet.certain, 0));
    if (tree.axis(node) >= 0 || !packet.gives_bits) return holds;
    auto is_copy = hn::FirstN(D{}, kLanes);
    for (int64_t i = 0; i < dimensions_of(tree); ++i)
      is_copy = hn::And(is_copy, hn::Eq(at(packet.coordinates, i), all(tree.box(node)[i])));
    return hn::Or(holds, is_copy);
  }

  /// `enters(node)` says whether to go on into a node. The side of the first query comes first.
  static HWY_INLINE void walk(const Tree<U>& tree, Packet<U>& packet, auto enters) {
    int64_t boxes = 0;
    for (spatial::TreeCursor cursor;;) {
      if (++boxes % 4096 == 0) note_work(0, 4096 * 16 * tree.dimensions);
      if (enters(cursor.node()))
        cursor.enter(tree.child_towards(cursor.node(), packet.coordinates, kLanes));
      else if (packet.work + (3 * boxes) > packet.most_work || !cursor.skip())
        break;
    }
    packet.work += 3 * boxes;
  }

  /// Puts the lesser of two values first, with its position. Of equal ones `first` stays.
  static HWY_INLINE void order(V& first, Places& first_place, V& second, Places& second_place) {
    const auto swaps = hn::RebindMask(Words{}, hn::Lt(second, first));
    const V least = hn::Min(second, first);
    second = hn::Max(second, first);
    first = least;
    if constexpr (HWY_TARGET == HWY_AVX3) {
      const Places place = hn::IfThenElse(swaps, second_place, first_place);
      second_place = hn::IfThenElse(swaps, first_place, second_place);
      first_place = place;
    } else {  // Without mask registers a blend is slow.
      const Places change = hn::IfThenElseZero(swaps, hn::Xor(first_place, second_place));
      first_place = hn::Xor(first_place, change);
      second_place = hn::Xor(second_place, change);
    }
  }

  static HWY_INLINE void insert(const Packet<U>& packet, V value, Word position) {
    Places place = hn::Set(Words{}, position);
    U* values = packet.values;
    Word* positions = packet.positions;
    for (int64_t i = 0; i <= packet.k; ++i, values += kLanes, positions += kLanes) {
      V listed = hn::Load(D{}, values);
      Places listed_place = hn::Load(Words{}, positions);
      order(listed, listed_place, value, place);
      hn::Store(listed, D{}, values);
      hn::Store(listed_place, Words{}, positions);
    }
  }

  /// Few points enter the list, and which ones is hard to predict, so they are first picked out
  /// with no branch. Returns whether there were any.
  static HWY_INLINE bool list_below(const Tree<U>& tree, const Packet<U>& packet, int64_t first,
                                    int64_t end, V cut) {
    HWY_ALIGN U values[kMostLeafPoints * kLanes];
    Word positions[kMostLeafPoints];
    int64_t count = 0;
    each_point(tree, packet, first, end, [&](V value, int64_t position) HWY_ATTR {
      hn::Store(value, D{}, values + (count * kLanes));
      positions[count] = static_cast<Word>(position);
      count += any(hn::Lt(value, cut)) ? 1 : 0;
    });
    for (int64_t i = 0; i < count; ++i) {
      if (packet.mask == nullptr ||
          packet.mask->shows(packet.first_column + tree.row(positions[i])))
        insert(packet, at(values, i), positions[i]);
    }
    return count != 0;
  }

  /// With k = 1 the list fits in registers, and putting a point in costs less than testing it.
  static HWY_INLINE void list_two(const Tree<U>& tree, const Packet<U>& packet, int64_t first,
                                  int64_t end) {
    V least = at(packet.values, 0);
    V next = at(packet.values, 1);
    Places least_place = hn::Load(Words{}, packet.positions);
    each_point(tree, packet, first, end, [&](V value, int64_t position) HWY_ATTR {
      Places place = hn::Set(Words{}, static_cast<Word>(position));
      order(least, least_place, value, place);
      next = hn::Min(next, value);
    });
    hn::Store(least, D{}, packet.values);
    hn::Store(next, D{}, packet.values + kLanes);
    hn::Store(least_place, Words{}, packet.positions);
  }

  static HWY_FLATTEN void nearest(const Tree<U>& given, Packet<U>& result) {
    const Tree<U> tree = given;
    const Packet<U> packet = result;
    for (int64_t i = 0; i <= packet.k; ++i)
      hn::Store(all(INFINITY), D{}, packet.values + (i * kLanes));
    V limit = at(packet.limits, 0);
    V cut = limit;
    walk(tree, result, [&](int64_t node) HWY_ATTR {
      if (!any(unless_masked(packet, node, hn::Lt(to_box(tree, packet, tree.box(node)), cut))))
        return false;
      if (!tree.is_leaf(node)) return true;
      const int64_t first = tree.positions(node).first;
      const int64_t end = tree.positions(node).end();
      result.work += end - first;
      if (packet.k == 1 && packet.mask == nullptr)
        list_two(tree, packet, first, end);
      else if (!list_below(tree, packet, first, end, cut))
        return false;
      const V last = at(packet.values, packet.k - 1);
      const V norm =
          hn::MulAdd(kSquares ? hn::Sqrt(last) : last, all(packet.stretch), at(packet.slacks, 0));
      limit = hn::Min(limit, kSquares ? hn::Mul(norm, norm) : norm);
      cut = hn::Min(limit, at(packet.values, packet.k));
      return false;
    });
    hn::Store(limit, D{}, packet.limits);
  }

  template <bool kCounts>
  static HWY_FLATTEN void within(const Tree<U>& given, Packet<U>& result) {
    const Tree<U> tree = given;
    const Packet<U> packet = result;
    const V certain = at(packet.certain, 0);
    auto counts = hn::Zero(Words{});
    const auto count_where = [&](hn::Mask<D> mask, int64_t points) HWY_ATTR {
      counts = hn::Add(counts, hn::And(hn::BitCast(Words{}, hn::VecFromMask(D{}, mask)),
                                       hn::Set(Words{}, static_cast<Word>(points))));
    };
    int64_t listed = 0;
    walk(tree, result, [&](int64_t node) HWY_ATTR {
      auto reaches = hn::Le(to_box(tree, packet, tree.box(node)), at(packet.limits, 0));
      if constexpr (kCounts)
        reaches =
            hn::And(reaches, hn::RebindMask(D{}, hn::Lt(counts, hn::Set(Words{}, packet.enough))));
      else
        reaches = unless_masked(packet, node, reaches);
      if (!any(reaches)) return false;
      int64_t position = tree.positions(node).first;
      int64_t end = tree.positions(node).end();
      if (kCounts && end - position > 4 * kMostLeafPoints &&
          !any(hn::AndNot(lanes_holding(tree, packet, node), reaches))) {
        count_where(reaches, end - position);
        return false;
      }
      const int32_t* const groups = packet.groups.of_nodes;
      if (tree.axis(node) < 0 && (groups == nullptr || groups[node] != Groups::kMixed))
        end = std::min(end, position + packet.most_copies);
      else if (!tree.is_leaf(node))
        return true;
      result.work += end - position;
      for (; position < end; position += kMostLeafPoints) {
        const V limit = at(packet.limits, 0);
        each_point(tree, packet, position, std::min(end, position + kMostLeafPoints),
                   [&](V value, int64_t place) HWY_ATTR {
                     auto is_listed = hn::Le(value, limit);
                     if constexpr (kCounts) {
                       count_where(hn::Le(value, certain), 1);
                       is_listed = hn::AndNot(hn::Le(value, certain), is_listed);
                     }
                     const uint32_t mask = bits_of(D{}, is_listed);
                     hn::Store(value, D{}, packet.values + (listed * kLanes));
                     packet.positions[listed] = static_cast<Word>(place);
                     packet.masks[listed] = mask;
                     listed += mask != 0 ? 1 : 0;
                   });
        if (listed + kMostLeafPoints > packet.batch)
          packet.hand_over(packet.context, std::exchange(listed, 0));
      }
      return false;
    });
    packet.hand_over(packet.context, listed);
    hn::Store(counts, Words{}, packet.counts);
  }

 public:
  static constexpr TreeLoops<U> kKernel = {
      &nearest, &within<false>, &within<true>, &Dealing<U>::set_aside, &Dealing<U>::take_lane,
      kLanes};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
