#include "plan/decide.hpp"

#include <algorithm>

namespace glowplug {

Ceiling decide_for_gpu(const Request& request, const History& history, const Facts& facts) {
  const Settings& settings = request.settings;
  Ceiling ceiling = settings.ceiling;
  const auto stop_at_fork_if = [&](bool holds, Reason why) {
    if (holds) lower(ceiling, {Level::fork, std::move(why)});
  };
  stop_at_fork_if(!history.uses_gpu, {ReasonId::no_gpu});
  stop_at_fork_if(is_jupyter_kernel(request.invocation), {ReasonId::notebook});
  stop_at_fork_if(facts.ranks > 1, {ReasonId::several_ranks});
  stop_at_fork_if(request.is_child, {ReasonId::child_process});
  for (const auto& why : {why_hold_no_gpu(settings, facts), facts.why_no_stand_in}) {
    if (why) lower(ceiling, {Level::fork, *why});
  }
  lower(ceiling, history.gpu_ceiling);
  lower(ceiling, history.spare_ceiling);
  return ceiling;
}

Ceiling decide(const Request& request, const History& history, const Facts& facts) {
  if (request.settings.ceiling.level == Level::plain) return request.settings.ceiling;
  if (facts.why_no_snapshot) return {Level::plain, *facts.why_no_snapshot};
  return decide_for_gpu(request, history, facts);
}

std::optional<Reason> why_hold_no_gpu(const Settings& settings, const Facts& facts) {
  if (settings.spares == Wish::never) return Reason{ReasonId::spares_off};
  if (settings.spares == Wish::always || facts.batch_variable.empty()) return std::nullopt;
  return Reason{ReasonId::batch_job, facts.batch_variable};
}

Reason why_no_spare(const History& history) {
  return history.why_no_spare.value_or(Reason{ReasonId::spare_not_ready});
}

bool may_choose_another_gpu(const Strings& before, const Strings& now, const History& history) {
  if (!history.has_several_gpus || std::equal(before.begin() + 1, before.end(), now.begin() + 1, now.end()))
    return false;
  const std::string arguments = lowercase(join(before, " ") + join(now, " "));
  return std::ranges::any_of(Strings{"gpu", "cuda", "device", "rank"},
                             [&](const auto& word) { return contains(arguments, word); });
}

std::optional<Reason> why_in_memory(const Settings& settings, bool serves_network) {
  if (settings.snapshots == Wish::never) return Reason{ReasonId::snapshots_off};
  if (serves_network && settings.snapshots != Wish::always) return Reason{ReasonId::serves_network};
  return std::nullopt;
}

bool has_a_fix(ReasonId id) {
  constexpr ReasonId fixable[] = {ReasonId::needs_fresh_python, ReasonId::start_up_code, ReasonId::snapshot_unsafe,
                                  ReasonId::risk_open,          ReasonId::late_module,   ReasonId::chooses_gpu,
                                  ReasonId::child_uses_gpu,     ReasonId::no_room};
  return std::ranges::count(fixable, id) > 0;
}

}  // namespace glowplug
