// Runs a grid one block at a time, and each thread as far as it may go before the next one starts.
// So a thread that does not wait for another meets the worst case in one order or the opposite one.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "controls.h"
#include "fiber.h"
#include "thread.h"

namespace lanefold::emulator {
namespace {

using detail::cuda::kThreads;
using detail::cuda::kWarp;

Controls controls;

void thread_main();

struct Thread {
  enum class State : uint8_t { kDone, kAtBarrier, kAtShuffle };

  Fiber fiber{thread_main};
  State state = State::kDone;
  Site site;
  /// A vote or a value to shuffle, and the block's vote.
  uint32_t offered = 0;
  uint32_t received = 0;

  uint32_t wait(State reason, Site where, uint32_t value) {
    state = reason;
    site = where;
    offered = value;
    fiber.yield();
    return received;
  }
};

bool wait_together(std::span<const Thread> threads) {
  const Thread& first = threads[0];
  return std::all_of(threads.begin(), threads.end(), [&](const Thread& other) {
    return other.state == first.state && other.site.line == first.site.line;
  });
}

struct Block {
  std::array<Thread, kThreads> threads;
  Body body{};
  const void* args = nullptr;
  void* shared = nullptr;
  Exchange exchange{};
};
std::unique_ptr<Block> block;

Thread& this_thread() { return block->threads[position.thread]; }

void thread_main() {
  for (;;) {
    block->body.run(block->args, block->shared);
    this_thread().wait(Thread::State::kDone, {}, 0);
  }
}

// Threads take their turns in the order of their index xor this.
int next_order() {
  if (controls.order == Order::kForward) return 0;
  if (controls.order == Order::kReverse) return kThreads - 1;
  controls.seed = (controls.seed * 6364136223846793005U) + 1442695040888963407U;
  return static_cast<int>((controls.seed >> 33) % kThreads);
}

// Runs a warp through all its shuffles up to the next barrier, since they hold up no other warp.
Status run_warp(int warp, int order) {
  const std::span<Thread> lanes(&block->threads[size_t{kWarp} * warp], kWarp);
  const auto shuffles = [](const Thread& lane) { return lane.state == Thread::State::kAtShuffle; };
  for (;;) {
    for (int turn = 0; turn < kWarp; ++turn) {
      position.thread = (warp * kWarp) + (turn ^ order);
      this_thread().fiber.resume();
    }
    if (std::none_of(lanes.begin(), lanes.end(), shuffles)) return kSuccess;
    if (!wait_together(lanes)) return kShuffleDiverged;
    Exchange& exchange = block->exchange = {};
    for (int lane = 0; lane < kWarp; ++lane) {
      exchange.values[lane] = lanes[lane].offered;
      exchange.nonzero_lanes |= lanes[lane].offered != 0 ? 1U << lane : 0;
    }
  }
}

Status run_block() {
  for (;;) {
    const int order = next_order();
    for (int turn = 0; turn < kThreads / kWarp; ++turn) {
      if (const Status status = run_warp(turn ^ (order / kWarp), order % kWarp)) return status;
    }
    if (!wait_together(block->threads)) return kBarrierDiverged;
    if (block->threads[0].state == Thread::State::kDone) return kSuccess;
    uint32_t vote = 0;
    for (const Thread& thread : block->threads) vote |= thread.offered;
    for (Thread& thread : block->threads) thread.received = vote;
    controls.votes_carried += vote;
  }
}

}  // namespace

Position position;

Controls* lanefold_emulator_controls() { return &controls; }

bool wait_for_block(bool vote, Site site) {
  if (site.line == controls.skipped_line && position.thread < controls.skipping_threads &&
      std::string_view(site.file).ends_with(controls.skipped_file)) {
    return vote;
  }
  return this_thread().wait(Thread::State::kAtBarrier, site, vote ? 1 : 0) != 0;
}

const Exchange& exchange_in_warp(uint32_t value, Site site) {
  this_thread().wait(Thread::State::kAtShuffle, site, value);
  return block->exchange;
}

int run_grid(const Body& body, int64_t blocks, const void* args) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  if (blocks < 1 || blocks > INT32_MAX) return kIllegalGrid;
  if (!block) block = std::make_unique<Block>();
  block->body = body;
  block->args = args;
  position.blocks = std::min(blocks, controls.most_blocks);
  const bool backward = next_order() % 2 != 0;
  for (int64_t turn = 0; turn < position.blocks; ++turn) {
    position.block = backward ? position.blocks - 1 - turn : turn;
    // Of the exact size, so that an overrun is reported, and full of NaN and wild pointers.
    const auto shared = std::make_unique_for_overwrite<std::byte[]>(body.shared_bytes);
    block->shared = std::memset(shared.get(), 0xFF, body.shared_bytes);
    if (const Status status = run_block()) {
      block.reset();  // Its threads are stuck in the kernel.
      return status;
    }
  }
  return kSuccess;
}

}  // namespace lanefold::emulator
