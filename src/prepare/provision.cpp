#include "prepare/provision.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/file_stamp.hpp"
#include "host/state_folders.hpp"
#include "plan/decide.hpp"
#include "plan/harmless.hpp"
#include "plan/learn.hpp"
#include "prepare/builder.hpp"
#include "prepare/residents.hpp"
#include "prepare/turns.hpp"
#include "profile/command_id.hpp"
#include "profile/history.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/guards.hpp"
#include "snapshot/onlooker.hpp"
#include "snapshot/shared_history.hpp"
#include "snapshot/store.hpp"

namespace glowplug {
namespace {

constexpr std::size_t most_uses = 8;

std::optional<Snapshot> find_existing(const Wanted& wanted, const Store& store, const std::string& identity) {
  const Request& request = wanted.request;
  const auto take_if_sound = [&](const std::string& name, const auto& open) -> std::optional<Snapshot> {
    if (!is_of_plan(name, request.invocation, identity) || wanted.unsuitable.contains(name)) return std::nullopt;
    auto found = open();
    auto* snapshot = std::get_if<Snapshot>(&found);
    if (snapshot == nullptr || (snapshot->manifest.awaits_gpu && !wanted.plan.is_before_gpu) ||
        !is_up_to_date(snapshot->manifest, request))
      return std::nullopt;
    return std::move(*snapshot);
  };
  for (const auto& name : why_in_memory(request.settings, wanted.serves_network) ? Strings() : store.names()) {
    if (auto snapshot = take_if_sound(name, [&] { return store.open(name); })) return snapshot;
  }
  // A template may have read a value that its program sets, and that no name can tell from another.
  const auto writes = all_of_kind<protocol::SetVariable>(wanted.plan.events);
  if (std::ranges::any_of(writes, [](const auto& write) {
        return write.depth == 0 && !is_harmless_variable(write.name, write.value.value_or(""));
      }))
    return std::nullopt;
  for (const auto& resident : list_residents(runtime_folder(request.environment()))) {
    const auto fetch = [&] {
      return fetch_template(wanted.keeper, resident.snapshot, request.settings.template_idle_s);
    };
    if (auto snapshot = resident.is_spare ? std::nullopt : take_if_sound(resident.snapshot, fetch)) return snapshot;
  }
  return std::nullopt;
}

bool may_be_public(const Shelf& shelf, const Manifest& manifest, const Wanted& wanted) {
  if (shelf.readers() != Shelf::Readers::everyone) return false;
  Onlooker onlooker(shelf.folder());
  const fs::path folder = wanted.request.invocation.folder;
  return std::ranges::all_of(wanted.sources, [&](const auto& path) { return onlooker.can_read(path); }) &&
         std::ranges::all_of(manifest.guards, [&](const Guard& guard) { return onlooker.can_check(guard, folder); });
}

std::optional<Reason> save_on(const Shelf& shelf, Builder& builder, Snapshot& snapshot, double mib,
                              const Wanted& wanted) {
  const double cap_mib = cap_on(shelf, wanted.request.settings);
  if (auto trouble = shelf.make_room(mib, cap_mib)) return trouble;
  Shelf::Draft draft(shelf, snapshot.name, snapshot_ending, may_be_public(shelf, snapshot.manifest, wanted));
  auto failure = draft.fd() >= 0 ? builder.save(draft.fd()) : std::strerror(errno);
  if (!failure && !append_manifest(draft.fd(), snapshot.manifest)) failure = std::strerror(errno);
  // The first size was a guess.
  if (auto trouble = failure ? std::nullopt : shelf.make_room(size_in_mib(draft.fd()), cap_mib, true)) return trouble;
  if (!failure && !draft.publish()) failure = std::strerror(errno);
  if (failure) return Reason{ReasonId::no_room, shelf.folder(), "", *failure};
  snapshot.file.reset(::open(shelf.path_of(snapshot.name).c_str(), O_RDONLY | O_CLOEXEC));
  return std::nullopt;
}

std::optional<Reason> save_to_disk(Builder& builder, Snapshot& snapshot, double mib, const Store& store,
                                   const Wanted& wanted) {
  std::optional<Reason> trouble;
  for (const Shelf& shelf : store.shelves_to_fill(wanted.is_ahead)) {
    if (trouble = save_on(shelf, builder, snapshot, mib, wanted); !trouble) break;
  }
  return trouble;
}

void save_to_memory(Builder& builder, Snapshot& snapshot, const Wanted& wanted) {
  const Settings& settings = wanted.request.settings;
  snapshot.file = memory_file("snapshot");
  snapshot.is_template = true;
  if (const auto failure = builder.save(snapshot.file.get())) throw Error(*failure);
  if (!append_manifest(snapshot.file.get(), snapshot.manifest)) throw errno_error("cannot save it in memory");
  // A keeper may be leaving just as we call.
  for (int attempt = 0; attempt < 3; ++attempt) {
    Channel keeper = wanted.keeper.connect_or_start(KeeperAddress::For::templates);
    keeper.send(protocol::HoldTemplate{snapshot.name, settings.template_idle_s}, {snapshot.file.get()});
    if (keeper.receive(now() + Seconds(10))) break;
  }
  const fs::path runtime = runtime_folder(wanted.request.environment());
  release(runtime, surplus(list_residents(runtime), settings.max_templates, settings.max_template_memory_mib));
}

std::variant<Provided, Reason> build(const Wanted& wanted, const Store& store, const std::string& identity,
                                     Visitors& visitors) {
  const Request& request = wanted.request;
  const Environment environment = request.environment();
  for (int attempt = 1;; ++attempt) {
    const std::int64_t began_ns = wall_clock_ns();
    Builder builder(request, wanted.plan, wanted.niceness, visitors);
    const protocol::Preloaded report = builder.wait_for_imports();
    Manifest manifest{own_build(),       request.invocation.executable,
                      report.imports,    report.packages,
                      report.late,       standing_guards(request.invocation),
                      report.seconds,    report.cpu_seconds,
                      report.awaits_gpu, as_footprint(report.touched, "", request.invocation)};
    for (auto& late : manifest.late) {
      if (late.unset) std::erase_if(*late.unset, [&](const auto& name) { return environment.get(name).has_value(); });
    }
    manifest.guards.insert(manifest.guards.end(), report.guards.begin(), report.guards.end());
    if (const auto restless = answer_all(manifest.guards, request.invocation, began_ns)) {
      if (attempt == 3) throw Error(*restless + " changes each time that a snapshot is built");
      continue;
    }
    Provided provided{{new_snapshot_name(request.invocation, identity), Fd(), std::move(manifest)}, true};
    provided.why_in_memory = why_in_memory(request.settings, wanted.serves_network);
    if (report.secret && !provided.why_in_memory)
      provided.why_in_memory = {ReasonId::holds_secret, report.secret->subject, report.secret->module};
    if (!provided.why_in_memory) {
      const double mib = static_cast<double>(report.memory_bytes) / (1 << 20);
      provided.why_in_memory = save_to_disk(builder, provided.snapshot, mib, store, wanted);
    }
    if (provided.why_in_memory && request.settings.max_templates < 1) return *provided.why_in_memory;
    if (provided.why_in_memory) save_to_memory(builder, provided.snapshot, wanted);
    return provided;
  }
}

void drop_if_unused(const Strings& names, const Request& request) {
  if (names.empty()) return;
  const Store store(request.invocation);
  std::vector<History> histories = all_shared_histories(store);
  std::ranges::move(load_all_histories(cache_folder(request.environment())), std::back_inserter(histories));
  protocol::Release unused{.templates = names};
  for (const History& history : histories) {
    for (const auto& use : history.uses) std::erase(unused.templates, use.snapshot);
  }
  for (const auto& name : unused.templates) store.drop(name);
  release(runtime_folder(request.environment()), unused);
}

}  // namespace

bool is_up_to_date(const Manifest& manifest, const Request& request) {
  return !may_be_cured(manifest.late, request.environment()) && !first_broken(manifest.guards, request.invocation);
}

std::variant<Provided, Reason> provide_snapshot(const Wanted& wanted, Visitors& visitors) {
  const Store store(wanted.request.invocation);
  const std::string identity = identity_of(wanted.plan);
  try {
    const Fd turn = wait_for_turn(cache_folder(wanted.request.environment()), identity, visitors);
    if (auto existing = find_existing(wanted, store, identity)) return Provided{std::move(*existing)};
    const Claim claim(store.shelves_to_fill(false).front(), plan_part(wanted.request.invocation, identity));
    if (claim.is_anothers() && !wanted.is_ahead) return Reason{ReasonId::not_built_yet};
    return build(wanted, store, identity, visitors);
  } catch (const Error& error) {
    return Reason{ReasonId::build_failed, "", "", error.what()};
  }
}

History known_history(const Request& request) {
  return with_shared_history(load_history(cache_folder(request.environment()), request.command),
                             Store(request.invocation), request.command);
}

void adopt_snapshot(const Request& request, const protocol::Use& use, const Strings& replaced) {
  Strings let_go;
  const History changed = change_history(cache_folder(request.environment()), request.command, [&](History& history) {
    history.title = title_of(request.invocation);
    history.python = request.invocation.executable;
    history.why_none.reset();
    if (!use.is_template) history.why_in_memory.reset();
    std::erase_if(history.uses, [&](const auto& each) { return each.snapshot == use.snapshot; });
    history.uses.insert(history.uses.begin(), use);
    std::size_t kept = 0;
    std::erase_if(history.uses, [&](const auto& each) {
      const bool goes = kept > 0 && (kept == most_uses || std::ranges::count(replaced, each.snapshot) > 0);
      goes ? let_go.push_back(each.snapshot) : void(++kept);
      return goes;
    });
  });
  share_history(Store(request.invocation), request.command, changed, replaced, request.invocation.folder);
  drop_if_unused(let_go, request);
}

void forget_command(const Request& request) {
  const History history = known_history(request);
  forget_history(cache_folder(request.environment()), request.command);
  forget_shared_history(Store(request.invocation), request.command);
  Strings names;
  for (const auto& use : history.uses) names.push_back(use.snapshot);
  drop_if_unused(names, request);
}

}  // namespace glowplug
