#include "run/client.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "run/caller.hpp"
#include "run/probe_library.hpp"
#include "run/rendezvous.hpp"

namespace glowplug {
namespace {

constexpr Seconds keeper_patience{3};
constexpr Seconds building_patience{300};

}  // namespace

Client::Client(Request request, std::vector<int> inherited)
    : request_(std::move(request)), inherited_(std::move(inherited)) {
  const Message question =
      request_.to_message().add("client", ::getpid()).add("leads_group", ::getpgrp() == ::getpid() ? 1 : 0);
  // A keeper may be leaving just as we call.
  for (int attempt = 0; attempt < 3 && !keeper_; ++attempt) {
    keeper_ = connect_to_own_keeper(request_.environment);
    if (!ask(question) && keeper_) break;
  }
  if (!offered_fd_) throw Error(offer_.has("reason") ? reason() : "its keeper did not answer");
  journal_.emplace(Journal::attach(static_cast<int>(offer_.number("journal"))));
}

bool Client::ask(const Message& question) {
  std::vector<Fd> fds;
  keeper_.send(question);
  auto answer = keeper_.receive(now() + keeper_patience, &fds);
  // The template is doing the imports that this run would have to do.
  if (answer && answer->kind() == "building") answer = keeper_.receive(now() + building_patience, &fds);
  offer_ = answer.value_or(Message());
  offered_fd_ = fds.empty() ? Fd() : std::move(fds.front());
  return answer.has_value();
}

bool Client::hand_over(const Channel& door, const Message& process) const {
  const Fd folder(::open(".", O_PATH | O_CLOEXEC));
  std::vector<int> fds = inherited_;
  fds.push_back(folder.get());
  Message message = request_.to_message().append(offer_).append(process).add_all("fd", inherited_);
  message.add("name", request_.python.name);
  if (!offer_.has("group")) message.add("group", ::getpgrp());
  return door.send(message, fds);
}

std::optional<RunOutcome> Client::run_prepared() {
  std::optional<Witness> witness;
  while (offer_.kind() == "prepared") {
    Channel door(std::move(offered_fd_));
    const bool is_sent = hand_over(door, describe_process());
    if (!witness) witness.emplace(request_.python.name);
    const auto check = keeper_.receive(now() + keeper_patience);
    if (!check) throw Error("its keeper did not answer");
    // No longer than the preparation saves.
    const auto answer = is_sent && check->kind() == "fresh"
                            ? door.receive(now() + Seconds(offer_.number("patience_ms") / 1000.0))
                            : std::nullopt;
    if (answer && answer->kind() == "ready") return stand_in(door, *answer, *witness);
    const std::string why = answer            ? answer->text("why")
                            : door && is_sent ? "the prepared process did not answer"
                                              : "the prepared process has died";
    door.close();
    if (!ask(Message("declined").add("why", why).add("is_spent", answer && answer->number("retire") == 0 ? 0 : 1)))
      throw Error(why);
  }
  if (!offered_fd_) throw Error(reason());
  return std::nullopt;
}

RunOutcome Client::stand_in(Channel& door, const Message& ready, Witness& witness) {
  const auto program = static_cast<pid_t>(ready.number("pid"));
  RunOutcome outcome{.level = parse_level(ready.text("level")).value_or(Level::fork), .reason = reason()};
  if (name_of(outcome.level) != offer_.text("level")) outcome.reason = "the spare was still being prepared";
  keeper_.send(Message("began").add("pid", program));

  // Never unblocked: a signal that comes after the program's end must not replace its status.
  const auto& signals = *new BlockedSignals;
  StandIn stand_in(program, witness, signals);
  door.send(Message("go"));
  door.close();
  StandIn::let_go_of(inherited_);
  const std::optional<int> status = stand_in.wait(&keeper_);
  keeper_.close();

  const Message journal = journal_->read();
  if (journal.has("guard")) outcome.reason = journal.text("guard");
  if (journal.has("restarted")) outcome.level = Level::plain;
  outcome.wait_status =
      status.value_or(W_EXITCODE(journal.has("exit") ? journal.number("exit") : exit_status::own_failure, 0));
  if (journal.has("stopped")) outcome.wait_status = W_EXITCODE(exit_status::own_failure, 0);
  if (!status && !journal.has("exit")) {
    write_all(STDERR_FILENO,
              "glowplug: the program has died, and its status was lost because glowplug's keeper was killed too.\n");
  }
  return outcome;
}

Environment Client::environment_for_observing() const {
  return with_probe(request_.environment, offered_fd_, protocol::Role::observe, journal_->id());
}

}  // namespace glowplug
