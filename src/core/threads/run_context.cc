#include "core/threads/run_context.h"

#include <algorithm>
#include <utility>

#include "core/threads/thread_exit.h"

namespace lanefold::detail {
namespace {

constexpr std::chrono::milliseconds kReportInterval{100};

// Work is tallied for each thread, so that the clock and the shared counter are seldom touched.
struct Tally {
  RunContext* context = nullptr;
  int64_t pairs = 0;
  int64_t terms = 0;
  bool is_inner = false;
};
constinit thread_local Tally tally;

}  // namespace

RunContext::Scope::Scope(RunContext* context) : previous_(tally.context) {
  if (context != previous_) tally = {context};
}

RunContext::Scope::~Scope() {
  if (tally.context != previous_) tally = {previous_};
}

RunContext::Inner::Inner() : previous_(std::exchange(tally.is_inner, true)) {}
RunContext::Inner::~Inner() { tally.is_inner = previous_; }

RunContext::RunContext(const Report& report, int64_t total, ParallelFor parallel_for)
    : report_(report),
      total_(total),
      parallel_for_(parallel_for),
      due_(Clock::now() + kReportInterval) {}

RunContext* RunContext::current() { return tally.context; }

void RunContext::work(void (*work)(void*), void* argument) {
  if (tally.is_inner && tally.context == this) return work(argument);
  const Scope scope(this);
  const Clock::time_point start = Clock::now();
  ++busy_;
  try {
    throw_if_stopped();
    work(argument);
  } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): `stopped_` carries the news.
  }
  done_ += std::exchange(tally.pairs, 0);
  --busy_;
  // Only the calling thread can report. If tasks are long, it reports until the others finish.
  if (!is_reporter() || Clock::now() - start < kReportInterval) return;
  while (busy_.load() > 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
    report_if_due();
  }
}

void RunContext::report_if_due() {
  if (stopped_.load() || Clock::now() < due_) return;
  try {
    // A repeated pass counts its pairs again, and only the final report may reach the total.
    stopped_ = !report_(std::min(done_.load(), std::max<int64_t>(total_ - 1, 0)), total_);
  } catch (...) {
    stopped_ = true;
    rethrow_if_thread_is_exiting();
    failure_ = std::current_exception();
  }
  due_ = Clock::now() + kReportInterval;
}

void note_work(int64_t pairs, int64_t terms) {
  constexpr int64_t kTermsBetweenChecks = int64_t{1} << 20;
  constexpr int64_t kLeastTerms = 256;
  Tally& mine = tally;
  if (mine.context == nullptr) return;
  mine.pairs += mine.is_inner ? 0 : pairs;
  mine.terms += pairs + terms + kLeastTerms;
  if (mine.terms < kTermsBetweenChecks) return;
  RunContext& context = *mine.context;
  context.done_ += std::exchange(mine.pairs, 0);
  mine.terms = 0;
  if (context.is_reporter()) context.report_if_due();
  context.throw_if_stopped();
}

}  // namespace lanefold::detail
