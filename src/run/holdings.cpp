#include "run/holdings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "base/process.hpp"
#include "run/rendezvous.hpp"

namespace glowplug {
namespace {

constexpr Seconds patience{10};

// Keepers of other versions send these too, so a key keeps its meaning for good.
const std::pair<const char*, double Holding::*> numbers[] = {{"memory_mib", &Holding::memory_mib},
                                                             {"gpu_memory_mib", &Holding::gpu_memory_mib},
                                                             {"expires_in_s", &Holding::expires_in_s},
                                                             {"idle_s", &Holding::idle_s},
                                                             {"cpu_s", &Holding::cpu_s}};

}  // namespace

void Holding::add_to(Message& message) const {
  message.add(is_spare ? "spare" : "template", pid).add("state", state).add("python", python);
  message.add_all("import", imports).add_all("left_out", left_out).add_all("guard", guards).add_all("gpu", gpus);
  for (const auto& [key, member] : numbers) message.add(key, fmt::format("{}", this->*member));
}

std::vector<Holding> holdings_in(const Message& message) {
  std::vector<Holding> holdings;
  for (const auto& [key, value] : message.entries()) {
    if (key == "spare" || key == "template")
      holdings.push_back({key == "spare", static_cast<pid_t>(parse_integer(value).value_or(0))});
    if (holdings.empty()) continue;
    Holding& holding = holdings.back();
    if (key == "state") holding.state = value;
    if (key == "python") holding.python = value;
    if (key == "import") holding.imports.push_back(value);
    if (key == "left_out") holding.left_out.push_back(value);
    if (key == "guard") holding.guards.push_back(value);
    if (key == "gpu") holding.gpus.push_back(value);
    for (const auto& [name, member] : numbers) {
      if (key == name) holding.*member = std::strtod(value.c_str(), nullptr);
    }
  }
  return holdings;
}

std::vector<Holding> gather_holdings(const fs::path& runtime, bool wait) {
  if (wait) {
    // Each keeper puts a time limit on its own preparations, and says so while it is at them.
    for (Channel& keeper : connect_to_all_keepers(runtime)) {
      keeper.send(Message("wait"));
      while (keeper.receive(now() + patience).value_or(Message()).kind() == "busy") {
      }
    }
  }
  std::vector<Holding> holdings;
  for (Channel& keeper : connect_to_all_keepers(runtime)) {
    keeper.send(Message("status"));
    std::ranges::move(holdings_in(keeper.receive(now() + patience).value_or(Message())), std::back_inserter(holdings));
  }
  return holdings;
}

void stop_keepers(const fs::path& runtime) {
  std::vector<Channel> keepers = connect_to_all_keepers(runtime);
  for (const Channel& keeper : keepers) keeper.send(Message("stop"));
  const Instant deadline = now() + patience;
  for (Channel& keeper : keepers) {
    const auto answer = keeper.receive(deadline);
    // One that hangs is killed, and its templates leave with it. Its pid is the peer's since it called listen() again.
    if (!answer && keeper && keeper.peer_pid() > 0) ::kill(keeper.peer_pid(), SIGKILL);
    const auto leaving = static_cast<pid_t>(answer ? answer->number("leaving") : 0);
    while (leaving > 0 && now() < deadline && !process_state(leaving).value_or(ProcessState{'Z'}).has_ended())
      ::usleep(1000);
  }
}

std::vector<pid_t> surplus(std::vector<Holding> holdings, double most_templates, double most_memory_mib) {
  std::ranges::sort(holdings, {}, &Holding::idle_s);
  std::vector<pid_t> leaving;
  std::set<std::string> taken_gpus;
  double templates = 0;
  double memory_mib = 0;
  for (const Holding& holding : holdings) {
    const auto is_taken = [&](const std::string& gpu) { return taken_gpus.contains(gpu); };
    const bool fits = holding.is_spare
                          ? std::ranges::none_of(holding.gpus, is_taken)
                          : templates < most_templates && memory_mib + holding.memory_mib <= most_memory_mib;
    if (!fits) {
      leaving.push_back(holding.pid);
    } else if (holding.is_spare) {
      taken_gpus.insert(holding.gpus.begin(), holding.gpus.end());
    } else {
      templates += 1;
      memory_mib += holding.memory_mib;
    }
  }
  return leaving;
}

void release_surplus(const fs::path& runtime, double most_templates, double most_memory_mib) {
  const std::vector<pid_t> leaving = surplus(gather_holdings(runtime, false), most_templates, most_memory_mib);
  if (leaving.empty()) return;
  for (Channel& keeper : connect_to_all_keepers(runtime)) {
    keeper.send(Message("release").add_all("pid", leaving));
    keeper.receive(now() + patience);
  }
}

}  // namespace glowplug
