#include "run/keeper/keeper.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.hpp"
#include "base/syscalls.hpp"
#include "profile/pack.hpp"
#include "profile/read_ahead.hpp"
#include "run/keeper/preparations.hpp"
#include "run/probe_library.hpp"
#include "run/rendezvous.hpp"
#include "run/signals.hpp"

namespace glowplug {
namespace {

// Tells when a process that is not our child has ended.
class ProcessWatch {
 public:
  explicit ProcessWatch(pid_t pid)
      : pid_(pid),
        start_(process_state(pid).value_or(ProcessState()).start_ticks),
        fd_(static_cast<int>(::syscall(syscalls::pidfd_open, pid, 0))) {}
  // -1 on kernels before 5.3, where the keeper's tick has to do.
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool has_ended() const {
    if (fd_) return wait_readable(fd_.get(), now());
    const auto state = process_state(pid_);
    return !state || state->has_ended() || state->start_ticks != start_;
  }

 private:
  pid_t pid_;
  unsigned long long start_;
  Fd fd_;
};

// A process group for a program to join without leading it, so that setsid() works in it as it would have.
// The founder exits at once; as a "clone child" it stays a zombie, and keeps the group, until we ask for it.
class EmptyGroup {
 public:
  EmptyGroup() {
    alignas(16) static char stack[16384];
    id_ = ::clone([](void*) { return ::setpgid(0, 0); }, stack + sizeof stack, CLONE_VM | CLONE_VFORK, nullptr);
  }
  EmptyGroup(const EmptyGroup&) = delete;
  EmptyGroup& operator=(const EmptyGroup&) = delete;
  ~EmptyGroup() {
    if (id_ > 0) ::waitpid(id_, nullptr, __WCLONE);
  }
  [[nodiscard]] pid_t id() const { return std::max(id_, 0); }

 private:
  pid_t id_;
};

struct Caller {
  Channel channel;
  std::string awaits;  // "wait", "stop" or "template"
  std::optional<Run> run;
  std::optional<ProcessWatch> client;  // only while the run is observed: the client execs, and its socket closes
  std::optional<EmptyGroup> group;
  std::optional<Pack> pack;
  bool leads_group = false;
  pid_t client_pid = 0;
  pid_t program = 0;
  bool has_program_ended = false;
};

class Keeper {
 public:
  explicit Keeper(const Environment& environment)
      : socket_(environment.text(keeper_socket_variable)),
        socket_inode_(inode_of(socket_)),
        workshop_{socket_.parent_path(), make_probe_library()} {
    // It was started in a new session, or else in a new group of the caller's. gVisor would not show it the terminal.
    shares_session_ = ::getsid(0) != ::getpgrp();
    if (shares_session_ && ::getsid(0) > 0) session_leader_.emplace(::getsid(0));
  }

  void serve() {
    while (true) {
      take_signals();
      accept_callers();
      hear_callers();
      for (const Message& news : preparations_.advance(!is_gpu_run_active()))
        on_child(static_cast<pid_t>(news.number("pid")), static_cast<int>(news.number("status")));
      if (const auto limits = preparations_.take_growth()) {
        start_helper(
            [&] { release_surplus(workshop_.runtime, limits->max_templates, limits->max_template_memory_mib); });
      }
      const bool is_idle = callers_.empty() && preparations_.is_empty() && helpers_.empty();
      if (listener_ &&
          (is_idle || inode_of(socket_) != socket_inode_ || (session_leader_ && session_leader_->has_ended())))
        retire();
      answer_waiting();
      if (!listener_ && callers_.empty() && has_cleaned_up()) return;
      sleep();
    }
  }

 private:
  static ino_t inode_of(const fs::path& path) {
    struct stat status{};
    return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
  }

  void sleep() const {
    std::vector<int> fds = preparations_.fds();
    fds.insert(fds.end(), {listener_.get(), signals_.fd(), listener_ && session_leader_ ? session_leader_->fd() : -1});
    Seconds tick(listener_ && workshop_.dying.empty() ? 1 : 0.05);
    for (const Caller& caller : callers_) {
      fds.insert(fds.end(), {caller.channel.fd(), caller.client ? caller.client->fd() : -1});
      if (caller.client && caller.client->fd() < 0) tick = std::min(tick, Seconds(0.2));
    }
    std::vector<pollfd> watched;
    watched.reserve(fds.size());
    for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
    ::poll(watched.data(), watched.size(), milliseconds_until(std::min(now() + tick, preparations_.deadline())));
  }

  void take_signals() {
    for (const auto& signal : signals_.take_pending()) {
      if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT || signal.ssi_signo == SIGHUP) retire();
    }
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) on_child(child, status);
    // A spare that is killed together with its template is reaped by whichever of us gets there first.
    std::erase_if(workshop_.dying, [](pid_t pid) { return ::kill(pid, 0) != 0; });
  }

  void on_child(pid_t pid, int status) {
    if (!WIFSTOPPED(status)) {
      workshop_.dying.erase(pid);
      helpers_.erase(pid);
    }
    for (Caller& caller : callers_) {
      if (caller.run && caller.program == 0) hear(caller);  // its "began" was sent before the program could end
      if (caller.program != pid || caller.has_program_ended) continue;
      caller.channel.send(Message("child").add("status", status));
      caller.has_program_ended = !WIFSTOPPED(status);
    }
  }

  void accept_callers() {
    while (listener_) {
      Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket) return;
      Channel channel(std::move(socket));
      if (channel.peer_is_this_user()) callers_.emplace_back().channel = std::move(channel);
    }
  }

  // In order of arrival, so that a run that has ended is learned from before the next is answered.
  void hear_callers() {
    for (auto caller = callers_.begin(); caller != callers_.end();) {
      hear(*caller);
      const bool is_over = caller->client ? caller->client->has_ended() : !caller->channel;
      if (caller->pack) caller->pack->expire_if_old();
      const bool has_begun = caller->run && caller->awaits != "template";
      if (is_over && has_begun) finish(*caller);
      if (!is_over && has_begun && caller->run->request.is_kernel()) learn(*caller->run, &Preparations::look_in_on);
      caller = is_over ? callers_.erase(caller) : std::next(caller);
    }
  }

  void hear(Caller& caller) {
    try {
      while (const auto message = caller.channel.try_receive()) on_message(caller, *message);
    } catch (const std::exception& error) {
      caller.channel.send(Message("refused").add("reason", error.what()));
      caller.channel.close();
    }
  }

  void on_message(Caller& caller, const Message& message) {
    const std::string kind = message.kind();
    if (kind == "run" && !listener_) {
      caller.channel.close();
    } else if (kind == "run") {
      caller.run.emplace(preparations_.begin_run(Request::from_message(message)));
      caller.client_pid = static_cast<pid_t>(message.number("client"));
      caller.leads_group = message.number("leads_group") != 0;
      caller.run->command->is_template_awaited() ? put_off(caller) : make_offer(caller);
    } else if (kind == "declined" && caller.run) {
      preparations_.declined(*caller.run, message.text("why"), message.number("is_spent") != 0);
      make_offer(caller);
    } else if (kind == "began") {
      caller.program = static_cast<pid_t>(message.number("pid"));
      caller.group.reset();
    } else if (kind == "status") {
      Message answer("status");
      for (const Holding& holding : preparations_.holdings()) holding.add_to(answer);
      caller.channel.send(answer);
    } else if (kind == "release") {
      for (const auto& pid : message.all("pid")) preparations_.release(std::stoi(pid));
      caller.channel.send(Message("released"));
    } else if (kind == "wait" || kind == "stop") {
      caller.awaits = kind;
      if (kind == "stop") retire();
    }
  }

  void put_off(Caller& caller) {
    caller.awaits = "template";
    caller.channel.send(Message("building"));
    start_helper([&] { read_ahead(caller.run->command->profile); });
  }

  void make_offer(Caller& caller) {
    Run& run = *caller.run;
    const Offer offer = preparations_.offer(run);
    Message answer(offer.door ? "prepared" : "observe");
    answer.add("level", name_of(offer.ceiling.level)).add("reason", offer.ceiling.why).add("journal", run.journal.id());
    Message for_agent;
    for_agent.add("record", run.record.string()).add("bytecode", bytecode_folder(run.request.environment));
    for_agent.add("glowplug", link_target("/proc/self/exe")).add("is_kernel", run.request.is_kernel() ? 1 : 0);
    for_agent.add("worker_level", name_of(run.request.settings.ceiling.level));
    if (!offer.door && !run.command->profile.files.empty()) for_agent.add("pack", caller.pack.emplace().address());
    run.journal.write(for_agent);
    if (!offer.door) {
      caller.client.emplace(caller.client_pid);
      caller.channel.send(answer, {workshop_.probe.get()});
      if (caller.pack) start_helper([&] { read_ahead(run.command->profile, for_agent.text("pack")); });
      return;
    }
    answer.append(for_agent).add("patience_ms", static_cast<int>(offer.patience.count() * 1000));
    answer.add("forks", run.command->profile.forks ? 1 : 0)
        .add("library", fmt::format("/proc/{}/fd/{}", ::getpid(), workshop_.probe.get()));
    if (!shares_session_) answer.add("group", caller.leads_group ? 0 : caller.group.emplace().id());
    caller.channel.send(answer, {offer.door.get()});
    // Thousands of files are checked while the client hands over. It gives no word to start before this one.
    caller.channel.send(Message(run.parent->check_freshness(run.request) ? "fresh" : "stale"));
  }

  void finish(Caller& caller) {
    // Either it has said that it is finished, or its client was killed and it must not go on.
    if (!caller.has_program_ended) workshop_.kill(caller.program);
    learn(*caller.run, &Preparations::learn_from);
    if (!caller.run->record.empty()) ::unlink(caller.run->record.c_str());
  }

  void learn(Run& run, void (Preparations::*how)(Run&)) {
    try {
      if (listener_) (preparations_.*how)(run);
    } catch (const std::exception& error) {
      run.command->why_no_template = error.what();
    }
  }

  [[nodiscard]] bool is_gpu_run_active() const {
    return std::ranges::any_of(
        callers_, [](const Caller& caller) { return caller.run && !caller.run->command->profile.driver.empty(); });
  }

  void start_helper(const std::function<void()>& work) {
    helpers_.insert(fork_child([&] {
      close_descriptors_except({0, 1, 2});
      work();
      return 0;
    }));
  }

  [[nodiscard]] bool has_cleaned_up() const { return workshop_.dying.empty() || now() - retired_at_ > Seconds(8); }

  void answer_waiting() {
    for (Caller& caller : callers_) {
      if (caller.awaits != "template" || caller.run->command->is_template_awaited()) continue;
      caller.awaits.clear();
      listener_ ? make_offer(caller) : caller.channel.close();
    }
    const bool is_settling =
        std::ranges::any_of(callers_, [](const Caller& caller) { return caller.run && caller.run->settled_at; });
    const bool is_busy = preparations_.is_preparing() || !helpers_.empty() || is_settling;
    const bool has_runs = std::ranges::any_of(callers_, [](const Caller& caller) { return caller.run.has_value(); });
    std::erase_if(callers_, [&](const Caller& caller) {
      if (caller.awaits == "wait") return !caller.channel.send(Message(is_busy ? "busy" : "done")) || !is_busy;
      if (caller.awaits != "stop" || !has_cleaned_up()) return false;
      caller.channel.send(Message("stopped").add("leaving", has_runs ? 0 : ::getpid()));
      return true;
    });
  }

  // Lets go of everything idle. It stays on only to report on programs that are still running.
  void retire() {
    if (!listener_) return;
    if (inode_of(socket_) == socket_inode_) ::unlink(socket_.c_str());
    listener_.reset();
    retired_at_ = now();
    // With their parent out of the session, the jobs of a shell that has gone are orphaned as they would have been.
    if (session_leader_ && session_leader_->has_ended()) ::setsid();
    preparations_.release_all();
    for (const pid_t helper : helpers_) workshop_.kill(helper);
    for (Caller& caller : callers_) {
      if (!caller.client) continue;
      caller.client.reset();
      caller.channel.close();
      ::unlink(caller.run->record.c_str());
      caller.run.reset();
    }
  }

  BlockedSignals signals_;
  Fd listener_{keeper_listener_fd};
  fs::path socket_;
  ino_t socket_inode_;
  Workshop workshop_;
  Preparations preparations_{workshop_};
  std::list<Caller> callers_;
  std::set<pid_t> helpers_;
  bool shares_session_ = false;
  std::optional<ProcessWatch> session_leader_;
  Instant retired_at_;
};

void settle_in() {
  reset_signals();
  ::prctl(PR_SET_NAME, keeper_title);
  // If a template is killed, the programs that it started become ours to report on.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::umask(077);
  ::fcntl(keeper_listener_fd, F_SETFD, FD_CLOEXEC);
  ::listen(keeper_listener_fd, SOMAXCONN);  // again, so that callers see this process as their peer
  write_all(Fd(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)).get(), "1000");
  // Each run gets its own caller's soft limits. The first caller's must not bind the keeper.
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE}) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limit.rlim_cur =
        std::max(limit.rlim_cur, resource == RLIMIT_FSIZE ? limit.rlim_max : std::min<rlim_t>(limit.rlim_max, 4096));
    ::setrlimit(resource, &limit);
  }
}

}  // namespace

int run_keeper() {
  settle_in();
  Keeper(Environment::current()).serve();
  return 0;
}

}  // namespace glowplug
