#include "prepare/preparer.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <span>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/signals.hpp"
#include "host/state_folders.hpp"
#include "prepare/mapped_files.hpp"
#include "prepare/run_lease.hpp"
#include "profile/read_ahead.hpp"
#include "profile/store.hpp"

namespace glowplug {
namespace {

std::span<char> command_line;

void take_title() {
  constexpr std::string_view title = "glowplug: preparer";
  std::ranges::fill(command_line, '\0');
  if (!command_line.empty()) title.copy(command_line.data(), command_line.size() - 1);
  ::prctl(PR_SET_NAME, std::string(title).c_str());
}

// How long the imports must have stood still before a snapshot is built beside the run.
Seconds first_settling_time(const WatchedRun& run, bool is_all_there_is) {
  const bool ends_with_job = is_all_there_is || !run.facts.batch_variable.empty();
  return Seconds(ends_with_job ? 0.5 : is_jupyter_kernel(run.request.invocation) ? 2 : 5);
}

// What is seen to at intervals while the run lasts.
class Rounds {
 public:
  Rounds(Study& study, RunLease& lease, pid_t process) : study_(study), lease_(lease), process_(process) {}

  [[nodiscard]] Instant next() const { return std::min(next_look_, next_lease_); }

  void make() {
    if (now() >= next_look_) {
      const std::clock_t before = std::clock();
      study_.note_mapped(files_being_read(process_));
      const Seconds age = now() - began_;
      const Seconds work(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
      // A look holds up the program's own mmap().
      next_look_ = age < longest_start ? now() + Seconds(0.1) + age / 20 + work * 20 : Instant::max();
    }
    if (now() >= next_lease_) {
      lease_.renew();
      next_lease_ = now() + std::min<Seconds>(now() - began_, Seconds(600));
    }
  }

 private:
  static constexpr Seconds longest_start{300};

  Study& study_;
  RunLease& lease_;
  pid_t process_;
  Instant began_ = now();
  Instant next_look_ = began_ + Seconds(0.3);
  Instant next_lease_ = began_ + Seconds(2);  // a shorter run has the lease that all share
};

struct Watching {
  const WatchedRun& run;
  Journal& journal;
  Pack* pack;
  PreparerSocket socket;
  ProcessWatch process;
  pid_t process_id;
};

void end_reader(pid_t& reader) {
  if (reader > 0 && ::kill(reader, SIGKILL) == 0) reap(std::exchange(reader, 0));
}

void follow(const Watching& watching, Visitors& visitors, RunLease& lease, pid_t& reader) {
  const auto& [run, journal, pack, socket, process, process_id] = watching;
  const bool is_first_process = process_id == 1;
  Study study(run, journal, visitors);
  Rounds rounds(study, lease, process_id);
  Seconds settling_time = first_settling_time(run, is_first_process);
  Instant settled_at = Instant::max();
  std::size_t bytes_seen = 0;
  std::size_t imports_seen = 0;
  for (bool has_ended = false; !has_ended;) {
    visitors.wait_for(process.fd(),
                      std::min({settled_at, rounds.next(),
                                now() + Seconds(is_first_process || reader > 0 || process.fd() < 0 ? 0.02 : 1)}));
    has_ended = process.has_ended();
    if (!has_ended) rounds.make();
    if (reader > 0 && ::waitpid(reader, nullptr, WNOHANG) != 0) reader = 0;
    if (pack != nullptr) pack->expire_if_old();
    if (!has_ended && std::exchange(bytes_seen, journal.size()) != journal.size()) {
      const Events events = journal.read();
      has_ended = is_first_process && has<protocol::Exited>(events);
      const std::size_t imports = all_of_kind<protocol::Import>(events).size();
      if (std::exchange(imports_seen, imports) != imports && study.has_news(events)) settled_at = now() + settling_time;
    }
    if (!has_ended && now() >= settled_at) {
      study.take_in(false);
      settled_at = Instant::max();
      if (!is_jupyter_kernel(run.request.invocation)) settling_time *= 4;
    } else if (!has_ended) {
      visitors.release(reader <= 0 && (settled_at == Instant::max() || settling_time > Seconds(2)));
    }
  }
  visitors.note_end_of_run();
  end_reader(reader);
  lease.give_back_if_unused();
  study.take_in(true);
}

int be_preparer(Watching& watching) {
  const WatchedRun& run = watching.run;
  run.keeper.stays_in_session() ? ::setpgid(0, 0) : ::setsid();
  reset_signals();
  for (const int number : {SIGHUP, SIGPIPE, SIGXFSZ, SIGTTOU}) std::signal(number, SIG_IGN);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // a builder leaves its work to a fork
  rlimit size{};
  ::getrlimit(RLIMIT_FSIZE, &size);
  size.rlim_cur = size.rlim_max;
  ::setrlimit(RLIMIT_FSIZE, &size);
  std::optional<ProcessWatch> job;
  if (run.keeper.is_in_batch_job() && run.keeper.session_owner() > 0) job.emplace(run.keeper.session_owner());
  const Environment environment = run.request.environment();
  const fs::path record = operator_record(environment, run.request.command, watching.journal.id());
  Visitors visitors(std::move(watching.socket), std::move(job));
  RunLease lease(run.request.invocation, watching.journal, watching.process_id == 1);
  pid_t reader = 0;
  try {
    if (watching.pack != nullptr || !run.history.mapped_files.empty()) {
      const std::string address = watching.pack != nullptr ? watching.pack->address(::getpid()) : "";
      reader = fork_child([&] {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_descriptors_except({0, 1, 2});
        const auto profile =
            watching.pack != nullptr ? load_profile(cache_folder(environment), run.request.command) : std::nullopt;
        if (profile) read_ahead(*profile, address);
        fetch_mapped_files(run.history.mapped_files);
        return 0;
      });
    }
    follow(watching, visitors, lease, reader);
  } catch (const Visitors::Dismissed&) {  // NOLINT(bugprone-empty-catch): all is cleaned up on the way here
  } catch (const std::exception&) {       // NOLINT(bugprone-empty-catch): with nowhere to write, nothing is learned
  }
  end_reader(reader);
  const bool goes_on = !watching.process.has_ended() && !has<protocol::Exited>(watching.journal.read());
  goes_on ? lease.renew() : lease.give_back_if_unused();
  watching.journal.hold_exit(false);
  ::unlink(record.c_str());
  return 0;
}

}  // namespace

bool adopts_orphans() {
  int is_subreaper = 0;
  ::prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return ::getpid() == 1 || is_subreaper != 0;
}

void remember_command_line(int count, char** arguments) {
  if (count > 0) command_line = {arguments[0], arguments[count - 1] + std::strlen(arguments[count - 1]) + 1};
}

Preparer start_preparer(const WatchedRun& run, Journal& journal, Pack* pack) {
  Watching watching{run,
                    journal,
                    pack,
                    listen_as_preparer(run.request.environment(), run.history.uses_gpu),
                    ProcessWatch(::getpid()),
                    ::getpid()};
  const bool must_stay_between = adopts_orphans();
  Pipe answer = make_pipe();
  const BlockedSignals signals;
  // A child that sends no signal at its end is hidden from wait(). It forks the preparer, and leaves it an orphan.
  const auto between = static_cast<pid_t>(::syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));
  if (between == 0) {
    const auto let_go = [&] {
      take_title();
      release_inherited_descriptors(
          {watching.socket.listener.get(), watching.process.fd(), pack != nullptr ? pack->fd() : -1});
      return ::chdir("/") == 0;
    };
    if (must_stay_between) ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t preparer = ::fork();
    if (preparer == 0) ::_exit(let_go() ? be_preparer(watching) : 1);
    write_all(answer.write.get(), {reinterpret_cast<const char*>(&preparer), sizeof preparer});
    if (must_stay_between) release_inherited_descriptors({});
    static_cast<void>(Journal(std::move(journal)));  // this process is none of the run's
    while (must_stay_between && ::wait(nullptr) > 0) {
    }
    ::_exit(0);
  }
  answer.write.reset();
  pid_t preparer = -1;
  if (between > 0) TEMP_FAILURE_RETRY(::read(answer.read.get(), &preparer, sizeof preparer));
  if (between > 0 && !must_stay_between) TEMP_FAILURE_RETRY(::waitpid(between, nullptr, __WCLONE));
  if (preparer > 0) {
    journal.hold_exit(watching.process_id == 1);
    return {preparer, watching.socket.path};
  }
  const Visitors removes_its_socket(std::move(watching.socket), std::nullopt);
  throw Error("no process could be started to learn from the run");
}

}  // namespace glowplug
