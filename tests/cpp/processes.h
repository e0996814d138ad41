// Runs part of a test in another process, whose failures become the test's.
#pragma once

#include <functional>

namespace lanefold::test {

/// In a new run of this program, which has not used the library yet.
void in_fresh_process(const std::function<void()>& body);

/// In a forked child, which is ended if it hangs. Gives what `body` returned, or false on a
/// failure.
bool in_forked_child(const std::function<bool()>& body);

int thread_count();

/// A sleeping thread holds none of a sanitizer's locks, which a forked child would wait for.
void wait_until_other_threads_sleep();

}  // namespace lanefold::test
