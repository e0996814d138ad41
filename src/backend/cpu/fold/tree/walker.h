// A chunk of rows tests all children of a node at once, one in each lane, and folds the columns
// that pass. A column is left out only if its score is within the limit of every row of the chunk,
// so a row loses at most kLeftOut of a sum that it has already seen.
#pragma once

#include "backend/cpu/fold/tree/column_tree.h"
#include "backend/cpu/fold/tree/sieve.h"

namespace lanefold::detail::cpu {

template <class T>
class TreeWalker : public Sieve<T> {
 public:
  TreeWalker(const CloudTrees<T>& trees, Arena& arena)
      : Sieve<T>(trees.job, arena),
        trees_(trees),
        fold_(trees.job.fold),
        own_leaves_(arena.take<int32_t>(this->width)) {}

  /// Gives its work, as the columns that brute force would fold in that time.
  int64_t fold_rows(const Points& rows) {
    work_ = 0;
    this->open_rows(rows);
    for (int64_t lane = 0; lane < this->width; ++lane) {
      const int64_t own = rows[std::min(lane, rows.count - 1)];
      const bool is_column =
          fold_.exclude_self && own >= trees_.columns.first && own < trees_.columns.end();
      chunk.part(FoldCode::kSelf)[lane] = is_column ? place_of<T>(own) : -1;
      own_leaves_[lane] = is_column ? trees_.leaf_of[own] : -1;
    }
    if (fold_.code->gives_index) take_earliest();
    tree_ = trees_.finite.count > 0 ? &trees_.finite : &trees_.strays;
    seed_ = best_leaf(rows.count);
    test_and_take(seed_);
    flush(true);
    flushes_ = 1;
    this->drop_idle_rows(
        [&] { return wanted_at_root(trees_.finite) | wanted_at_root(trees_.strays); });
    for (const ColumnTree<T>* tree : {&trees_.finite, &trees_.strays}) {
      if (tree->count == 0) continue;
      if (std::exchange(tree_, tree) != tree) seed_ = -kGroup;
      visit(tree->top, 0);
    }
    flush(true);
    flushes_ = 0;
    chunk.finish(rows, [](int64_t /*block*/, T place) {
      return static_cast<int64_t>(std::bit_cast<Bits<T>>(place) - std::bit_cast<Bits<T>>(T{1}));
    });
    note_work(rows.count * trees_.columns.count, this->width * trees_.job.loops->cost);
    return work_;
  }

 private:
  using FoldCode = graph::FoldCode;
  using Sieve<T>::chunk;
  static constexpr int64_t kFirstFlushes = 2;
  static constexpr int64_t kTestWork = 14;

  static int best_of(uint32_t wanted, const T* scores) {
    int best = std::countr_zero(wanted);
    T highest = scores[best];
    while ((wanted &= wanted - 1) != 0) {
      const int next = std::countr_zero(wanted);
      best = scores[next] > highest ? next : best;
      highest = std::max(highest, scores[next]);
    }
    return best;
  }

  // A least key's limits count on the first two columns, one of which is not the row's own. Meeting
  // a column twice changes no least key.
  void take_earliest() {
    const Range earliest = trees_.columns.piece(0, 2);
    chunk.open_columns({earliest});
    for (int64_t i = 0; i < earliest.count; ++i)
      chunk.places()[i] = place_of<T>(earliest.first + i);
    this->fold(earliest.count, false);
    raise_limits();
  }

  void raise_limits() {
    Sieve<T>::raise_limits(trees_.columns.count, place_of<T>(trees_.columns.first + 1));
  }

  uint32_t wanted_at_root(const ColumnTree<T>& tree) const {
    if (tree.count == 0) return 0;
    return this->wanted_boxes(tree.group(tree.top, 0)) & tree.children(tree.top, 0);
  }

  // The leaf that is likely to matter most to one row. It gives all rows their first limits.
  int64_t best_leaf(int64_t rows) {
    this->aim_at(rows / 2);
    uint32_t wanted = wanted_at_root(*tree_);
    for (int64_t lane = 0; lane < std::min<int64_t>(rows, 3); ++lane) {
      if (wanted != 0 && !this->has_stray_box()) break;
      this->aim_at(lane);
      wanted = wanted_at_root(*tree_);
    }
    int64_t number = 0;
    for (int level = tree_->top; level > 0; --level) {
      const uint32_t all = tree_->children(level, number);
      if (level < tree_->top) wanted = this->wanted_boxes(tree_->group(level, number)) & all;
      number = (number * kGroup) + best_of(wanted != 0 ? wanted : all, this->scores());
    }
    this->enclose_rows();
    return number;
  }

  // The limits rise quickly at first, so the best children go first, and the rest are tested again.
  // NOLINTNEXTLINE(misc-no-recursion): the tree has few levels.
  void visit(int level, int64_t number) {
    const T* const group = tree_->group(level, number);
    uint32_t wanted = this->wanted_boxes(group) & tree_->children(level, number);
    if (level == 1 && number == seed_ / kGroup) wanted &= ~(1U << (seed_ % kGroup));
    if (wanted == 0) return;
    uint32_t whole = level == 1 ? this->whole_boxes() : 0;
    std::array<T, kGroup> scores;  // NOLINT(*-member-init)
    std::copy_n(this->scores(), kGroup, scores.begin());
    for (int64_t tested_at = flushes_; wanted != 0 && (level > 1 || flushes_ < kFirstFlushes);) {
      const int best = best_of(wanted, scores.data());
      wanted &= ~(1U << best);
      level > 1 ? visit(level - 1, (number * kGroup) + best)
                : test_and_take((number * kGroup) + best);
      if (flushes_ >= 2 * tested_at && (wanted & (wanted - 1)) != 0) {
        wanted &= this->wanted_boxes(group);
        whole &= this->whole_boxes();
        tested_at = flushes_;
      }
    }
    const int64_t first = number * kGroup;
    for (uint32_t left = wanted & ~whole; left != 0; left &= left - 1) {
      const int child = std::countr_zero(left);
      work_ += kTestWork;
      this->start_test_of_columns(tree_->group(0, first + child), child);
    }
    for (; wanted != 0; wanted &= wanted - 1) {
      const int child = std::countr_zero(wanted);
      take(first + child, (whole >> child) % 2 != 0 ? ~0U : this->wanted_in(child));
    }
  }

  void test_and_take(int64_t leaf) { take(leaf, this->wanted_columns(tree_->group(0, leaf))); }

  void take(int64_t leaf, uint32_t wanted) {
    wanted &= tree_->children(0, leaf);
    if (wanted == 0) return;
    waiting_ += this->loops.keep(wanted, tree_->group(0, leaf), this->column_values + 1,
                                 chunk.column_value(0) + waiting_, chunk.panel_pitch());
    if (fold_.exclude_self)
      meets_self_ = meets_self_ || std::count(own_leaves_, own_leaves_ + this->width,
                                              tree_->first_leaf + leaf) != 0;
    if (waiting_ > kSumBlock - kGroup) flush(false);
  }

  // Folds the columns that wait in the panel: all, or as many as fill whole steps.
  void flush(bool takes_all) {
    const int64_t count = takes_all ? waiting_ : round_down(waiting_, graph::kColumnsAtOnce);
    if (count == 0) return;
    // Only the careful step orders ties by their places.
    this->fold(count, !meets_self_ && !fold_.code->gives_index);
    work_ += count + (count / 8);
    waiting_ -= count;
    for (int64_t k = 0; k <= this->column_values && waiting_ > 0; ++k)
      std::copy_n(chunk.column_value(k) + count, graph::kColumnsAtOnce, chunk.column_value(k));
    T* const selves = chunk.part(FoldCode::kSelf);
    meets_self_ =
        meets_self_ && std::find_first_of(chunk.places(), chunk.places() + waiting_, selves,
                                          selves + this->width) != chunk.places() + waiting_;
    ++flushes_;
    if (flushes_ <= 4 || flushes_ % 4 == 0) raise_limits();
    note_work(0, this->width * count * (1 + (trees_.job.loops->cost / 8)));
  }

  const CloudTrees<T>& trees_;
  const PairFold& fold_;
  /// For each row, the leaf of the column that it leaves out.
  int32_t* own_leaves_;
  /// The tree of the walk, and the leaf in it that was taken first.
  const ColumnTree<T>* tree_ = nullptr;
  int64_t seed_ = 0;
  int64_t waiting_ = 0;
  bool meets_self_ = false;
  int64_t flushes_ = 0;
  int64_t work_ = 0;
};

}  // namespace lanefold::detail::cpu
