#include "keeper/templates.hpp"

#include <unistd.h>

namespace glowplug {

void Templates::hold(const protocol::HoldTemplate& order, Fd file) {
  auto found = read_snapshot(std::move(file), order.snapshot);
  auto* snapshot = std::get_if<Snapshot>(&found);
  if (snapshot == nullptr) return;
  // `status` shows the questions, and needs neither the many about files nor any answer.
  std::erase_if(snapshot->manifest.guards, is_about_a_path);
  for (Guard& guard : snapshot->manifest.guards) guard.answer.clear();
  held_.insert_or_assign(order.snapshot, Held{std::move(*snapshot), now(), now() + Seconds(order.idle_s)});
}

int Templates::lend(const protocol::WantTemplate& order) {
  const auto found = held_.find(order.snapshot);
  if (found == held_.end()) return -1;
  found->second.last_used = now();
  found->second.expires = now() + Seconds(order.idle_s);
  return found->second.snapshot.file.get();
}

void Templates::expire() {
  std::erase_if(held_, [](const auto& entry) { return now() >= entry.second.expires; });
}

std::vector<protocol::Resident> Templates::residents() const {
  std::vector<protocol::Resident> all;
  all.reserve(held_.size());
  for (const auto& [name, held] : held_) {
    all.push_back({.pid = ::getpid(),
                   .snapshot = name,
                   .python = held.snapshot.manifest.python,
                   .state = std::string(name_of(Level::fork)),
                   .memory_mib = size_in_mib(held.snapshot.file.get()),
                   .expires_in_s = (held.expires - now()).count(),
                   .idle_s = (now() - held.last_used).count(),
                   .cpu_s = held.snapshot.manifest.cpu_seconds,
                   .manifest = held.snapshot.manifest});
  }
  return all;
}

}  // namespace glowplug
