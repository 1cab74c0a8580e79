#include "prepare/builder.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "prepare/errands.hpp"
#include "prepare/probe.hpp"
#include "prepare/secrets.hpp"

namespace glowplug {

Builder::Builder(const Request& request, protocol::Plan plan, int niceness, Visitors& visitors) : visitors_(visitors) {
  const Invocation& invocation = request.invocation;
  auto [ours, theirs] = Channel::make_pair();
  channel_ = std::move(ours);
  const Fd socket = private_copy(theirs.get());
  protocol::Build order{.socket = socket.get(),
                        .arguments = {invocation.argv},
                        .plan = std::move(plan),
                        .bytecode = bytecode_folder(request.environment()),
                        .terminals = invocation.terminals,
                        .window = invocation.window};
  if (invocation.form == protocol::Form::script) order.script = fs::path(invocation.folder) / invocation.target;
  Secrets secrets;
  const Environment harmless = secrets.take_from(invocation.environment, order.withheld);
  secrets.take_from(order.arguments);
  for (auto& event : order.plan.events) {
    if (auto* write = std::get_if<protocol::SetVariable>(&event)) secrets.take_from(*write);
    if (auto* arguments = std::get_if<protocol::SetArguments>(&event)) secrets.take_from(*arguments);
  }
  const Fd file = secrets.file();
  order.secrets = file.get();
  group_ = start_python({.like = invocation,
                         .environment = harmless,
                         .role = protocol::Role::build,
                         .order = order,
                         .kept = {socket.get(), file.get()},
                         .niceness = niceness});
}

Builder::~Builder() {
  ::kill(-group_, SIGKILL);
  while (::waitpid(-group_, nullptr, 0) > 0) {
  }
}

Received Builder::next_word() {
  // One import, on a very cold disk.
  const Instant deadline = now() + Seconds(600);
  while (!visitors_.wait_for(channel_.fd(), deadline)) {
    if (now() > deadline) throw Error("an import took over ten minutes");
  }
  Received word = channel_.receive(deadline);
  if (!word) throw Error("the process that was building it has died");
  return word;
}

protocol::Preloaded Builder::wait_for_imports() {
  while (true) {
    const Received word = next_word();
    if (const auto* done = word.as<protocol::Preloaded>()) return *done;
    if (const auto* failure = word.as<protocol::Failed>()) throw Error(failure->why);
    if (const auto* step = word.as<protocol::Importing>()) visitors_.say("importing " + step->name);
  }
}

std::optional<std::string> Builder::save(int file) {
  visitors_.say("saving the snapshot");
  channel_.send(protocol::Save{}, {file});
  const Received word = next_word();
  const auto* failure = word.as<protocol::Failed>();
  if (failure == nullptr) return std::nullopt;
  return failure->error != 0 ? failure->why + ": " + std::strerror(static_cast<int>(failure->error)) : failure->why;
}

}  // namespace glowplug
