#include "client/spare_client.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "client/caller.hpp"
#include "client/stand_in.hpp"
#include "snapshot/guards.hpp"

namespace glowplug {
namespace {

constexpr Seconds keeper_patience{3};
// A spare that is still being prepared breaks off after its current step.
constexpr Seconds spare_patience{5};

bool hand_over(const Channel& door, const Start& start, const Choice& choice, const protocol::SpareOffer& offer) {
  const Strings& argv = start.run().request.invocation.argv;
  const bool has_same_arguments = std::equal(argv.begin() + 1, argv.end(), offer.argv.begin() + 1, offer.argv.end());
  protocol::HandOver call{.launch = start.launch_for(choice, has_same_arguments),
                          .group = offer.group.value_or(::getpgrp()),
                          .has_forked_before = start.run().history.forks,
                          .has_several_gpus = start.run().history.has_several_gpus,
                          .has_new_arguments = !has_same_arguments};
  add_inherited_settings(call);
  const Fd folder(::open(".", O_PATH | O_CLOEXEC));
  std::vector<int> fds = start.inherited();
  fds.push_back(folder.get());
  return door.send(call, fds);
}

RunOutcome stand_in_for(pid_t program, Start& start, Channel& keeper, Channel& door, Witness& witness) {
  keeper.send(protocol::Began{}, {witness.group_lifeline().loose_end()});
  // Never unblocked: a signal that comes after the program's end must not replace its status.
  const auto& signals = *new BlockedSignals;
  StandIn stand_in(program, witness, signals);
  door.send(protocol::Go{});
  door.close();
  start.leave_preparer(nullptr);
  StandIn::let_go_of(start.inherited());
  const std::optional<int> status = stand_in.wait(&keeper);
  keeper.close();

  const Events journal = start.events();
  const auto* exited = last_of_kind<protocol::Exited>(journal);
  RunOutcome outcome{start.outcome(),
                     status.value_or(W_EXITCODE(exited != nullptr ? exited->status : exit_status::own_failure, 0))};
  if (has<protocol::Stopped>(journal)) outcome.wait_status = W_EXITCODE(exit_status::own_failure, 0);
  if (!status && exited == nullptr) {
    write_all(STDERR_FILENO,
              "glowplug: the program has died, and its status was lost because glowplug's keeper was killed too.\n");
  }
  return outcome;
}

}  // namespace

std::variant<RunOutcome, Reason> run_in_spare(Start& start) {
  const WatchedRun& run = start.run();
  Channel keeper = run.keeper.connect(KeeperAddress::For::spares);
  if (!keeper) return why_no_spare(run.history);
  const Choice choice = newest_snapshot(run);
  const Ceiling ceiling = decide(run.request, run.history, run.facts);
  keeper.send(protocol::WantSpare{run.request.command, choice.snapshot ? choice.use.snapshot : "", ceiling.level,
                                  ::getpgrp() == ::getpid()});
  Received answer = keeper.receive(now() + keeper_patience);
  const auto* offer = answer.as<protocol::SpareOffer>();
  if (offer == nullptr)
    return answer ? why_no_spare(run.history)
                  : Reason{.id = ReasonId::spare_failed, .detail = "its keeper did not answer"};
  if (may_choose_another_gpu(offer->argv, run.request.invocation.argv, run.history))
    return Reason{.id = ReasonId::chooses_gpu, .detail = "the new arguments may choose another GPU"};

  Channel door(answer.take_fd());
  start.note_decision(choice, offer->goal, ServedBy::spare);
  const bool is_sent = hand_over(door, start, choice, *offer);
  // Thousands of files are checked while the spare takes its place. It has no word to start before that is done.
  Witness witness(run.request.invocation.name);
  if (auto broken = first_broken_by_files(choice.snapshot->manifest.guards, run.request.invocation)) return *broken;
  const Received word = is_sent ? door.receive(now() + spare_patience) : Received();
  if (const auto* declined = word.as<protocol::Declined>()) return declined->why;
  const auto* ready = word.as<protocol::Ready>();
  if (ready == nullptr)
    return Reason{.id = ReasonId::spare_failed, .detail = door && is_sent ? "it did not answer" : "it has died"};
  if (ready->level != offer->goal.level)
    start.note_decision(choice, {ready->level, {ReasonId::spare_not_ready}}, ServedBy::spare);
  start.note_spares_choices(offer->choices);
  return stand_in_for(static_cast<pid_t>(offer->pid), start, keeper, door, witness);
}

void send_spare_away(const WatchedRun& run) {
  Channel keeper = run.keeper.connect(KeeperAddress::For::spares);
  if (keeper.send(protocol::WantSpare{})) keeper.receive(now() + keeper_patience);
}

}  // namespace glowplug
