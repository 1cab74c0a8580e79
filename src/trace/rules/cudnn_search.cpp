#include <utility>

#include "trace/kinds.hpp"
#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

constexpr int least_trials = 10;

// libcudnn hands each call to a function of the same name in one of its parts, so one call is recorded twice.
std::vector<const Activity*> outermost_gpu_calls(const Result& result) {
  std::vector<const Activity*> calls;
  for (const Activity& call : result.activities) {
    const bool is_inside =
        !calls.empty() && calls.back()->thread == call.thread && call.start_s < calls.back()->end_s();
    if (is_in_driver(call.kind) && !is_inside) calls.push_back(&call);
  }
  return calls;
}

}  // namespace

// PyTorch asks how much memory is free for a workspace, runs each plan twice and waits for an event, and frees the
// workspace. Runs that it does not wait for are real ones.
Verdict cudnn_search(const Result& result, const Surroundings& /*around*/) {
  double seconds = 0;
  int trials = 0;
  std::string where;
  const Activity* search = nullptr;
  double counted_until_s = 0;
  int runs = 0;
  for (const Activity* call : outermost_gpu_calls(result)) {
    if (search != nullptr && search->thread != call->thread) search = nullptr;
    if (call->detail.starts_with("cudnnFind")) {
      seconds += call->seconds;
      trials += least_trials;
      where = call->where;
    } else if (contains(call->detail, "MemGetInfo")) {
      search = call;
      counted_until_s = call->start_s;
      runs = 0;
    } else if (search == nullptr) {
      continue;
    } else if (call->detail == "cudnnBackendExecute") {
      if (++runs > 2) search = nullptr;
    } else if (runs > 0 && contains(call->detail, "EventSynchronize")) {
      seconds += call->end_s() - std::exchange(counted_until_s, call->end_s());
      ++trials;
      where = search->where;
      runs = 0;
    } else if (runs == 0 && counted_until_s > search->start_s && contains(call->detail, "Free")) {
      seconds += call->seconds;
      counted_until_s = call->end_s();
    }
  }
  if (trials < least_trials || seconds < noticeable_s) return std::nullopt;
  return Finding{
      "cudnn-search", Severity::note,
      "cuDNN timed its algorithms, as it does at each new shape" + (where.empty() ? "" : " (" + where + ")") + ".",
      advice("In short runs, or where shapes vary, set torch.backends.cudnn.benchmark = False"), seconds};
}

}  // namespace glowplug::trace
