#include "keeper/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "base/lifeline.hpp"
#include "base/process_watch.hpp"
#include "base/signals.hpp"
#include "keeper/spares.hpp"
#include "keeper/templates.hpp"
#include "prepare/residents.hpp"
#include "probe/clone.hpp"

namespace glowplug {
namespace {

// A process group for a program to join without leading it, so that setsid() works in it as it would have.
// The founder exits at once; as a "clone child" it stays a zombie, and keeps the group, until we ask for it.
class EmptyGroup {
 public:
  EmptyGroup() {
    alignas(16) static char stack[16384];
    id_ = clone_in_this_memory([](void*) { return ::setpgid(0, 0); }, stack + sizeof stack, CLONE_VFORK);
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
  enum class Awaits { nothing, preparation, stop } awaits = Awaits::nothing;
  std::optional<EmptyGroup> group;
  pid_t program = 0;  // the spare that it was given
  bool has_program_begun = false;
  bool has_program_ended = false;
};

class Keeper {
 public:
  explicit Keeper(const Environment& environment)
      : socket_(environment.text(keeper_socket_variable)), socket_inode_(inode_of(socket_)) {
    // It was started in a new session, or else in a new group of the caller's. gVisor would not show it the terminal.
    shares_session_ = ::getsid(0) != ::getpgrp();
    const auto owner = static_cast<pid_t>(parse_integer(environment.text(keeper_owner_variable)).value_or(0));
    if (shares_session_ && owner > 0) session_leader_.emplace(owner);
  }

  void serve() {
    while (true) {
      take_signals();
      accept_callers();
      hear_callers();
      std::erase_if(lifelines_, [](const Fd& end) { return settle_lifeline(end.get()); });
      templates_.expire();
      if (spares_.advance()) enforce_one_spare_a_gpu();
      const bool is_idle = callers_.empty() && templates_.is_empty() && spares_.is_empty() && helper_ == 0;
      if (is_idle || inode_of(socket_) != socket_inode_ || (session_leader_ && session_leader_->has_ended())) retire();
      answer_waiting();
      if (!listener_ && callers_.empty() && lifelines_.empty() && has_cleaned_up()) return;
      if (!listener_) leave_ended_session();
      sleep();
    }
  }

 private:
  static ino_t inode_of(const fs::path& path) {
    struct stat status{};
    return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
  }

  void sleep() const {
    std::vector<int> fds = spares_.fds();
    fds.insert(fds.end(), {listener_.get(), signals_.fd(), listener_ && session_leader_ ? session_leader_->fd() : -1});
    for (const Caller& caller : callers_) fds.push_back(caller.channel.fd());
    for (const Fd& end : lifelines_) fds.push_back(end.get());
    std::vector<pollfd> watched;
    watched.reserve(fds.size());
    for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
    const Seconds tick(listener_ && !reaper_.is_waiting() ? 1 : 0.05);
    ::poll(watched.data(), watched.size(), milliseconds_until(std::min(now() + tick, spares_.deadline())));
  }

  void take_signals() {
    for (const auto& signal : signals_.take_pending()) {
      if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT || signal.ssi_signo == SIGHUP) retire();
    }
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) on_child(child, status);
  }

  void on_child(pid_t pid, int status) {
    if (!WIFSTOPPED(status)) {
      reaper_.note_reaped(pid);
      spares_.note_end_of(pid);
      if (pid == helper_) helper_ = 0;
    }
    for (Caller& caller : callers_) {
      if (caller.program != pid || caller.has_program_ended) continue;
      caller.channel.send(protocol::ChildChanged{status});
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

  void hear_callers() {
    for (Caller& caller : callers_) {
      while (Received received = caller.channel.try_receive()) on_message(caller, received);
      // Either its program has said that it is finished, or it was killed and the program must not go on.
      if (!caller.channel && !caller.has_program_ended) reaper_.kill(caller.program);
    }
    std::erase_if(callers_, [](const Caller& caller) { return !caller.channel; });
  }

  void on_message(Caller& caller, Received& received) {
    if (received.as<protocol::Began>() != nullptr) {
      caller.has_program_begun = true;
      if (Fd end = received.take_fd()) lifelines_.push_back(std::move(end));
      return caller.group.reset();
    }
    if (received.as<protocol::Wait>() != nullptr) caller.awaits = Caller::Awaits::preparation;
    if (received.as<protocol::Stop>() != nullptr) {
      caller.awaits = Caller::Awaits::stop;
      retire();
    }
    if (caller.awaits != Caller::Awaits::nothing) return;
    if (!listener_) return caller.channel.close();
    if (const auto* wish = received.as<protocol::WantSpare>()) return offer_spare(caller, *wish);
    if (const auto* wish = received.as<protocol::WantTemplate>()) {
      const int file = templates_.lend(*wish);
      return void(caller.channel.send(protocol::Done{}, file >= 0 ? std::vector{file} : std::vector<int>()));
    }
    if (received.as<protocol::ListResidents>() != nullptr) {
      protocol::Residents residents{templates_.residents()};
      if (const auto spare = spares_.resident()) residents.all.push_back(*spare);
      return void(caller.channel.send(residents));
    }
    if (const auto* order = received.as<protocol::OrderSpare>()) spares_.take_order(*order, received.take_fd());
    if (const auto* order = received.as<protocol::HoldTemplate>()) templates_.hold(*order, received.take_fd());
    if (const auto* leaving = received.as<protocol::Release>()) {
      for (const auto& name : leaving->templates) templates_.release(name);
      spares_.release(*leaving);
    }
    caller.channel.send(protocol::Done{});
  }

  void offer_spare(Caller& caller, const protocol::WantSpare& wish) {
    auto [offer, door] = spares_.give(wish);
    if (!door) return void(caller.channel.send(protocol::Done{}));
    caller.program = static_cast<pid_t>(offer.pid);
    if (!shares_session_) offer.group = wish.leads_group ? 0 : caller.group.emplace().id();
    caller.channel.send(offer, {door.get()});
  }

  // Other keepers must be asked, and they may be asking us.
  void enforce_one_spare_a_gpu() {
    helper_ = fork_child([&] {
      close_descriptors_except({0, 1, 2});
      constexpr double no_limit = 1e18;
      release(socket_.parent_path(), surplus(list_residents(socket_.parent_path()), no_limit, no_limit));
      return 0;
    });
  }

  [[nodiscard]] bool has_cleaned_up() const { return !reaper_.is_waiting() || now() - retired_at_ > Seconds(8); }

  void answer_waiting() {
    const bool is_busy = spares_.is_preparing() || helper_ != 0;
    const bool has_runs = std::ranges::any_of(callers_, [](const Caller& caller) { return caller.program != 0; });
    std::erase_if(callers_, [&](const Caller& caller) {
      if (caller.awaits == Caller::Awaits::preparation)
        return is_busy ? !caller.channel.send(protocol::Busy{"starting the GPU in a spare"})
                       : (caller.channel.send(protocol::Done{}), true);
      if (caller.awaits != Caller::Awaits::stop || !has_cleaned_up()) return false;
      caller.channel.send(protocol::Leaving{has_runs ? 0 : ::getpid()});
      return true;
    });
  }

  // Lets go of everything idle. It stays on only to report on programs that are still running.
  void retire() {
    if (!listener_) return;
    if (inode_of(socket_) == socket_inode_) ::unlink(socket_.c_str());
    listener_.reset();
    retired_at_ = now();
    templates_.release_all();
    spares_.release_all();
    reaper_.kill(helper_);
  }

  // With their parent out of the session, the jobs of a shell that has gone are orphaned as they would have been.
  // All of gVisor freezes if this is done while a child, even a dead one, is still in our own process group.
  void leave_ended_session() {
    const bool is_handing_over = std::ranges::any_of(callers_, [](const Caller& caller) {
      return caller.program != 0 && !caller.has_program_begun && !caller.has_program_ended;
    });
    if (!session_leader_ || !session_leader_->has_ended() || reaper_.is_waiting() || is_handing_over) return;
    ::setsid();
    session_leader_.reset();
  }

  BlockedSignals signals_;
  Fd listener_{keeper_listener_fd};
  fs::path socket_;
  ino_t socket_inode_;
  Reaper reaper_;
  Templates templates_;
  Spares spares_{reaper_, socket_.parent_path()};
  std::list<Caller> callers_;
  std::vector<Fd> lifelines_;  // of the running programs' process groups
  pid_t helper_ = 0;
  bool shares_session_ = false;
  std::optional<ProcessWatch> session_leader_;
  Instant retired_at_;
};

void settle_in() {
  reset_signals();
  ::prctl(PR_SET_NAME, keeper_title);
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
