#include "prepare/ahead.hpp"

#include <algorithm>

#include "base/file_stamp.hpp"
#include "host/library_resolution.hpp"
#include "host/state_folders.hpp"
#include "plan/learn.hpp"
#include "prepare/errands.hpp"
#include "profile/history.hpp"
#include "profile/read_ahead.hpp"
#include "profile/store.hpp"
#include "snapshot/inputs.hpp"
#include "snapshot/store.hpp"

namespace glowplug {

std::variant<Provided, Reason> prepare_ahead(const Request& request, Visitors& visitors) {
  if (request.settings.ceiling.level == Level::plain) return request.settings.ceiling.why;
  const fs::path cache = cache_folder(request.environment());
  const History history = known_history(request);
  const bool is_as_last_run =
      history.runs > 0 && inputs_of(request.invocation, history, wall_clock_ns()).code == history.code;
  for (const auto& use : history.uses) {
    auto found = Store(request.invocation).open(use.snapshot);
    auto* snapshot = std::get_if<Snapshot>(&found);
    if (is_as_last_run && snapshot != nullptr && use.snapshot.starts_with(interpreter_part(request.invocation)) &&
        is_up_to_date(snapshot->manifest, request)) {
      return Provided{std::move(*snapshot)};
    }
  }

  const Events statements = read_program(request.invocation, visitors);
  if (statements.empty()) return Reason{ReasonId::not_python, request.invocation.name};
  if (const auto* obstacle = last_of_kind<protocol::Unrepeatable>(statements))
    return Reason{ReasonId::start_up_code, "", "", obstacle->what};
  const Profile profile = load_profile(cache, request.command).value_or(Profile());
  const KeeperAddress keeper(request.environment());
  Wanted wanted{request, keeper, plan_from(statements, profile.imports, history.lessons),
                history.runs > 0 ? history.serves_network : imports_web_framework(statements)};
  wanted.is_ahead = true;
  wanted.sources = sources_of(statements, request.invocation);
  wanted.plan.is_before_gpu =
      !resolve_library("libcuda.so.1", Library(), LibrarySearch::of_this_machine(request.environment())).is_found();
  std::ranges::copy_if(profile.files, std::back_inserter(wanted.plan.libraries), is_library_name);
  auto result = provide_snapshot(wanted, visitors);
  if (const auto* provided = std::get_if<Provided>(&result)) {
    const Snapshot& snapshot = provided->snapshot;
    change_history(cache, request.command, [&](History& changed) {
      if (changed.title.empty()) changed = history;
      if (changed.runs == 0) note_users_files(changed, statements, request.invocation);
      changed.why_in_memory = provided->why_in_memory;
    });
    adopt_snapshot(request, {snapshot.name, snapshot.is_template, "", "", snapshot.manifest.packages}, {});
  }
  return result;
}

}  // namespace glowplug
