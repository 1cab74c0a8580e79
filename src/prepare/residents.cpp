#include "prepare/residents.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/process.hpp"

namespace glowplug {
namespace {

using protocol::Resident;

constexpr Seconds patience_with_residents{10};

// Each puts a time limit on its own work, and says so while it is at it.
void wait_for_all(std::vector<Channel> channels, bool is_for_builds,
                  const std::function<void(const std::string&)>& on_progress) {
  for (const Channel& channel : channels) channel.send(protocol::Wait{is_for_builds});
  for (Channel& channel : channels) {
    for (bool is_busy = true; is_busy;) {
      const Received answer = channel.receive(now() + (is_for_builds ? 6 : 1) * patience_with_residents);
      is_busy = answer.as<protocol::Busy>() != nullptr;
      if (is_busy && on_progress) on_progress(answer.as<protocol::Busy>()->doing);
    }
  }
}

void wait_for_end(pid_t pid, Instant deadline) {
  while (pid > 0 && now() < deadline && !process_state(pid).value_or(ProcessState{'Z'}).has_ended()) ::usleep(1000);
}

}  // namespace

std::vector<Resident> list_residents(const fs::path& runtime) {
  std::vector<Resident> residents;
  for (Channel& keeper : connect_to_all_keepers(runtime)) {
    keeper.send(protocol::ListResidents{});
    const Received answer = keeper.receive(now() + patience_with_residents);
    if (const auto* list = answer.as<protocol::Residents>())
      residents.insert(residents.end(), list->all.begin(), list->all.end());
  }
  return residents;
}

void wait_for_preparation(const fs::path& runtime, const std::function<void(const std::string&)>& on_progress) {
  // The end of a run is often the end of its helpers, a moment later.
  for (int round = 0; round < 2; ++round) wait_for_all(connect_to_all_preparers(runtime), true, on_progress);
  wait_for_all(connect_to_all_keepers(runtime), true, on_progress);
}

void wait_for_learning(const fs::path& runtime) {
  wait_for_all(connect_to_all_preparers(runtime), false, {});
}

void stop_everything(const fs::path& runtime) {
  const Instant deadline = now() + patience_with_residents;
  std::vector<Channel> preparers = connect_to_all_preparers(runtime);
  for (const Channel& preparer : preparers) preparer.send(protocol::Stop{});
  for (Channel& preparer : preparers) {
    const Received answer = preparer.receive(deadline);
    if (const auto* leaving = answer.as<protocol::Leaving>()) wait_for_end(static_cast<pid_t>(leaving->pid), deadline);
  }
  for (Channel& keeper : connect_to_all_keepers(runtime)) {
    keeper.send(protocol::Stop{});
    const Received answer = keeper.receive(deadline);
    // One that hangs is killed, and its spare leaves with it. It is the peer since it called listen() again.
    if (!answer && keeper && keeper.peer_pid() > 0) ::kill(keeper.peer_pid(), SIGKILL);
    if (const auto* leaving = answer.as<protocol::Leaving>()) wait_for_end(static_cast<pid_t>(leaving->pid), deadline);
  }
  for (const Channel& keeper : connect_to_keepers_of_any_version(runtime)) {
    if (keeper.peer_pid() > 0) ::kill(keeper.peer_pid(), SIGTERM);
  }
  remove_leftovers(runtime);
}

protocol::Release surplus(std::vector<Resident> residents, double most_templates, double most_memory_mib) {
  std::ranges::sort(residents, {}, &Resident::idle_s);
  protocol::Release leaving;
  std::set<std::string> taken_gpus;
  double templates = 0;
  double memory_mib = 0;
  for (const Resident& resident : residents) {
    const auto is_taken = [&](const std::string& gpu) { return taken_gpus.contains(gpu); };
    if (resident.is_spare && std::ranges::any_of(resident.gpus, is_taken)) {
      leaving.spares.push_back(resident.pid);
    } else if (resident.is_spare) {
      taken_gpus.insert(resident.gpus.begin(), resident.gpus.end());
    } else if (templates >= most_templates || memory_mib + resident.memory_mib > most_memory_mib) {
      leaving.templates.push_back(resident.snapshot);
    } else {
      templates += 1;
      memory_mib += resident.memory_mib;
    }
  }
  return leaving;
}

void release(const fs::path& runtime, const protocol::Release& leaving) {
  if (leaving.spares.empty() && leaving.templates.empty()) return;
  for (Channel& keeper : connect_to_all_keepers(runtime)) {
    keeper.send(leaving);
    keeper.receive(now() + patience_with_residents);
  }
}

std::variant<Snapshot, Reason> fetch_template(const KeeperAddress& address, const std::string& name, double idle_s) {
  Channel keeper = address.connect(KeeperAddress::For::templates);
  keeper.send(protocol::WantTemplate{name, idle_s});
  auto found = read_snapshot(keeper.receive(now() + Seconds(3)).take_fd(), name);
  if (auto* snapshot = std::get_if<Snapshot>(&found)) snapshot->is_template = true;
  return found;
}

}  // namespace glowplug
