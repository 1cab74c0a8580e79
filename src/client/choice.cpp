#include "client/choice.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "prepare/residents.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/guards.hpp"

namespace glowplug {
namespace {

Choice open_use(const WatchedRun& run, const Store& store, const protocol::Use& use) {
  const Request& request = run.request;
  Choice choice{.use = use};
  if (!use.snapshot.starts_with(interpreter_part(request.invocation))) return {.why_not = {ReasonId::snapshot_gone}};
  if (const auto why = use.is_template ? std::nullopt : why_in_memory(request.settings, run.history.serves_network))
    return {.why_not = *why};
  auto found = use.is_template ? fetch_template(run.keeper, use.snapshot, request.settings.template_idle_s)
                               : store.open(use.snapshot);
  auto* snapshot = std::get_if<Snapshot>(&found);
  const auto broken = snapshot != nullptr ? first_broken_by_run(snapshot->manifest.guards, request.invocation)
                                          : std::get<Reason>(found);
  broken ? void(choice.why_not = *broken) : void(choice.snapshot = std::move(*snapshot));
  return choice;
}

// Where nothing can keep a file server from deleting it under the run.
std::optional<Reason> copy_into_memory(Snapshot& snapshot) {
  Fd copy = memory_file("snapshot");
  off_t offset = 0;
  ssize_t sent = 0;
  while ((sent = ::sendfile(copy.get(), snapshot.file.get(), &offset, 1 << 30)) > 0) {
  }
  snapshot.file = std::move(copy);
  return sent == 0 ? std::nullopt : std::optional(Reason{ReasonId::snapshot_gone});
}

std::optional<Reason> why_unusable(Snapshot& snapshot, const Store& store, const Invocation& invocation) {
  const Shelf& shelf = store.shelf_of(snapshot.name);
  const Shelf& own = store.shelves().front();
  const std::string vouched_before = own.read(snapshot.name, vouched_ending).value_or("");
  std::string vouched = vouched_before;
  const bool is_kept = !shelf.is_remote() || shelf.note_use(snapshot.name);
  std::optional<Reason> broken;
  parallel_for(snapshot.is_cold ? 2 : 1, 2, [&](std::size_t task) {
    if (task == 0) broken = first_broken_by_files(snapshot.manifest.guards, invocation, snapshot.is_cold, &vouched);
    if (task == 1) fetch_footprint(shelf, snapshot);
  });
  if (vouched != vouched_before) own.write(snapshot.name, vouched_ending, vouched);
  if (broken || !is_kept) return broken ? broken : copy_into_memory(snapshot);
  // It may have been dropped before the lease was there.
  const bool is_there = !shelf.is_remote() || Fd(::open(shelf.path_of(snapshot.name).c_str(), O_RDONLY | O_CLOEXEC));
  return is_there ? std::nullopt : std::optional(Reason{ReasonId::snapshot_gone});
}

void check_files(Choice& choice, const WatchedRun& run, const Store& store) {
  if (!choice.snapshot) return;
  const Invocation& invocation = run.request.invocation;
  const Shelf& shelf = store.shelf_of(choice.use.snapshot);
  const auto broken = choice.use.is_template ? first_broken_by_files(choice.snapshot->manifest.guards, invocation)
                                             : why_unusable(*choice.snapshot, store, invocation);
  choice.wants_footprint = !broken && !choice.use.is_template && lacks_footprint(shelf, choice.use.snapshot);
  if (!broken) return;
  choice.why_not = *broken;
  choice.snapshot.reset();
}

// One whose program imported no package that this one does not seem to, and of those the one that saves most.
std::optional<Choice> borrow_snapshot(const WatchedRun& run, const Store& store) {
  constexpr std::size_t most_looked_at = 12;
  Strings names = store.names();
  std::erase_if(names, [&](const auto& name) {
    return !name.starts_with(interpreter_part(run.request.invocation)) ||
           std::ranges::count(run.history.uses, name, &protocol::Use::snapshot) > 0;
  });
  names.resize(std::min(names.size(), most_looked_at));
  std::set<std::string> packages;
  for (const auto& module : names.empty() ? Strings() : modules_named_by(run.request.invocation)) {
    if (is_web_framework(module) && run.history.runs == 0 && run.request.settings.snapshots != Wish::always)
      return std::nullopt;
    packages.insert(module.substr(0, module.find('.')));
  }
  std::vector<Choice> fitting;
  for (const auto& name : packages.empty() ? Strings() : names) {
    Choice choice = open_use(run, store, {name});
    if (!choice.snapshot) continue;
    choice.use.due = choice.snapshot->manifest.packages;
    if (!choice.use.due.empty() && std::ranges::includes(packages, choice.use.due))
      fitting.push_back(std::move(choice));
  }
  std::ranges::sort(fitting, std::greater(), [](const Choice& each) { return each.snapshot->manifest.seconds; });
  for (Choice& choice : fitting) {
    check_files(choice, run, store);
    if (choice.snapshot) return std::move(choice);
  }
  return std::nullopt;
}

}  // namespace

Choice newest_snapshot(const WatchedRun& run) {
  return run.history.uses.empty() ? Choice() : open_use(run, Store(run.request.invocation), run.history.uses.front());
}

Choice choose_snapshot(const WatchedRun& run, const std::set<std::string>& tried) {
  const History& history = run.history;
  const Store store(run.request.invocation);
  std::optional<Choice> first_refusal;
  std::vector<protocol::Use> uses = history.uses;
  // A snapshot that has served just such a run comes first.
  std::ranges::stable_partition(uses, [&](const auto& use) {
    return !use.arguments.empty() && use.arguments == run.inputs.arguments && use.inputs == run.inputs.all;
  });
  for (const auto& use : uses) {
    if (tried.contains(use.snapshot)) continue;
    Choice choice = open_use(run, store, use);
    check_files(choice, run, store);
    if (choice.snapshot) return choice;
    if (!first_refusal) first_refusal = std::move(choice);
  }
  if (auto borrowed = tried.empty() && uses.empty() && !history.why_none ? borrow_snapshot(run, store) : std::nullopt)
    return std::move(*borrowed);
  if (history.why_none)
    return {.use = first_refusal ? first_refusal->use : protocol::Use(), .why_not = *history.why_none};
  if (first_refusal) return std::move(*first_refusal);
  return {.why_not = {history.runs > 0 ? ReasonId::not_built_yet : ReasonId::first_run}};
}

}  // namespace glowplug
