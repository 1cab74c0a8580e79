#include "host/confinement.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <net/if.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/process.hpp"

namespace glowplug {
namespace {

void describe_status(Strings& facts, pid_t parent) {
  constexpr std::string_view inherited[] = {
      "Uid:", "Gid:", "Cap", "NoNewPrivs:", "Seccomp", "Mems_allowed", "THP_enabled:", "Speculation"};
  for (const auto& line : split(try_read_file("/proc/self/status").value_or(""), '\n')) {
    if (std::ranges::any_of(inherited, [&](auto name) { return line.starts_with(name); })) facts.push_back(line);
    // With this flag anyone can add seccomp or Landlock rules, which cannot be compared: keep to one parent.
    if (line.starts_with("NoNewPrivs:") && line.ends_with('1')) {
      facts.push_back(fmt::format("parent {} {}", parent, process_state(parent).value_or(ProcessState()).start_ticks));
    }
  }
}

// gVisor leaves these out of a process's status.
void describe_cpus_and_groups(Strings& facts) {
  std::string cpus(1024, '\0');
  ::sched_getaffinity(0, cpus.size(), reinterpret_cast<cpu_set_t*>(cpus.data()));
  facts.push_back(std::move(cpus));
  std::vector<gid_t> groups(std::max(::getgroups(0, nullptr), 0));
  ::getgroups(static_cast<int>(groups.size()), groups.data());
  for (const gid_t group : groups) facts.push_back(std::to_string(group));
}

void describe_limits(Strings& facts) {
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    rlimit limit{};
    ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
    // Other soft limits are applied to each run. These have had their effect by then.
    const bool is_settled = resource == RLIMIT_STACK || resource == RLIMIT_AS || resource == RLIMIT_DATA;
    facts.push_back(fmt::format("{} {}", is_settled ? limit.rlim_cur : 0, limit.rlim_max));
  }
}

std::string describe_scheduling() {
  int memory_policy = 0;
  std::array<unsigned long, 16> nodes{};
  ::syscall(SYS_get_mempolicy, &memory_policy, nodes.data(), nodes.size() * 64, nullptr, 0);
  sched_param parameters{};
  ::sched_getparam(0, &parameters);
  return fmt::format("{} {} {} {} {} {} {}", ::getpriority(PRIO_PROCESS, 0), ::sched_getscheduler(0),
                     parameters.sched_priority, ::syscall(SYS_ioprio_get, 1, 0), memory_policy, nodes[0],
                     ::personality(0xffffffff));
}

// For namespaces that have no names: what can be seen of them from inside.
void describe_view(Strings& facts) {
  for (const char* file : {"uid_map", "gid_map", "mountinfo"}) {
    facts.push_back(try_read_file(fs::path("/proc/self") / file).value_or(""));
  }
  utsname system{};
  ::uname(&system);
  const bool sees_own_pids = link_target("/proc/self") == std::to_string(::getpid());
  facts.push_back(fmt::format("{} {}", static_cast<const char*>(system.nodename), sees_own_pids));
  if (auto* interfaces = ::if_nameindex()) {
    for (const auto* each = interfaces; each->if_index != 0; ++each) facts.emplace_back(each->if_name);
    ::if_freenameindex(interfaces);
  }
}

// Returns whether the kernel names them all, as Linux does.
bool describe_namespaces(Strings& facts) {
  bool are_all_named = true;
  for (const char* kind : {"cgroup", "ipc", "mnt", "net", "pid", "pid_for_children", "time", "user", "uts"}) {
    const fs::path link = fs::path("/proc/self/ns") / kind;
    const std::string name = link_target(link);
    // A namespace is named by its inode. gVisor makes a number up for each look.
    struct stat status{};
    const bool is_made_up = ::stat(link.c_str(), &status) == 0 && !name.ends_with(fmt::format("[{}]", status.st_ino));
    facts.push_back(is_made_up ? "" : name);
    are_all_named &= !is_made_up;
  }
  return are_all_named;
}

// Not for gVisor, which makes a new one for each process that asks, and keeps no key in it.
void describe_keyring(Strings& facts) {
  constexpr long get_keyring_id = 0;
  constexpr long session_keyring = -3;
  facts.push_back(std::to_string(::syscall(SYS_keyctl, get_keyring_id, session_keyring, 0)));
}

std::string first_set(const Environment& environment, std::initializer_list<const char*> names) {
  const auto* found = std::ranges::find_if(names, [&](const char* name) { return environment.is_on(name); });
  return found != names.end() ? *found : "";
}

}  // namespace

Strings describe_confinement(pid_t parent) {
  Strings facts{describe_scheduling()};
  describe_status(facts, parent);
  describe_cpus_and_groups(facts);
  describe_limits(facts);
  for (const char* file : {"cgroup", "attr/current", "loginuid"}) {
    facts.push_back(try_read_file(fs::path("/proc/self") / file).value_or(""));
  }
  describe_namespaces(facts) ? describe_keyring(facts) : describe_view(facts);
  struct stat root{};
  ::stat("/", &root);
  facts.push_back(fmt::format("{} {}", root.st_dev, root.st_ino));
  return facts;
}

std::string batch_job_variable(const Environment& environment) {
  return first_set(environment, {"SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "FLUX_JOB_ID",
                                 "OAR_JOB_ID", "_CONDOR_JOB_AD", "AWS_BATCH_JOB_ID"});
}

std::string ci_variable(const Environment& environment) {
  return first_set(environment, {"CI", "GITHUB_ACTIONS", "GITLAB_CI", "JENKINS_URL", "BUILDKITE", "TF_BUILD"});
}

bool has_controlling_terminal() {
  if (process_state(::getpid()).value_or(ProcessState()).terminal != 0) return true;
  // gVisor always gives 0 there, and its older versions cannot open /dev/tty. Only the controlling terminal tells its
  // foreground group.
  return std::ranges::any_of(std::array{0, 1, 2}, [](int fd) { return ::tcgetpgrp(fd) >= 0; }) ||
         Fd(::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

bool is_another_user_logged_in() {
  constexpr uid_t first_ordinary_user = 1000;
  return std::ranges::any_of(list_folder("/proc"), [](const std::string& name) {
    const auto pid = static_cast<pid_t>(parse_integer(name).value_or(0));
    const uid_t owner = pid > 0 ? process_owner(pid).value_or(0) : 0;
    return owner >= first_ordinary_user && owner != ::geteuid() &&
           process_state(pid).value_or(ProcessState()).terminal != 0;
  });
}

}  // namespace glowplug
