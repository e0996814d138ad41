#include "schedule/rehearsal.h"

#include <memory>
#include <utility>

namespace lanefold::detail {
namespace {

struct ChosenMethods {
  std::string names;
};

constinit thread_local bool rehearses = false;

}  // namespace

std::string rehearse(const std::function<void()>& run) {
  rehearses = true;
  const std::unique_ptr<bool, void (*)(bool*)> ending(&rehearses,
                                                      [](bool* flag) { *flag = false; });
  try {
    run();
  } catch (ChosenMethods& chosen) {
    return std::move(chosen.names);
  }
  return {};
}

bool is_rehearsing() { return rehearses; }

void end_rehearsal(std::string methods) { throw ChosenMethods{std::move(methods)}; }

}  // namespace lanefold::detail
