#include "host/machine.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/files.hpp"
#include "base/hash.hpp"

namespace glowplug {
namespace {

utsname system_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

std::string kind_of_cpu(const Environment&) {
  std::string kind = fmt::format("{:x} {:x}", ::getauxval(AT_HWCAP), ::getauxval(AT_HWCAP2));
#ifdef __x86_64__
  unsigned model, unused, features, more_features;
  __cpuid(1, model, unused, features, more_features);
  kind += fmt::format(" {:x} {:x} {:x}", model, features, more_features);
  unsigned newer[3] = {};
  __get_cpuid_count(7, 0, &unused, &newer[0], &newer[1], &newer[2]);
  kind += fmt::format(" {:x} {:x} {:x}", newer[0], newer[1], newer[2]);
#endif
  return kind;
}

// A job gets other cores each time. Which ones matters only where threads are bound to them.
std::string cores(const Environment& environment) {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  const bool is_bound = std::ranges::any_of(Strings{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
                                            [&](const auto& name) { return environment.is_on(name); });
  return fmt::format("{} of {} {}", CPU_COUNT(&allowed), ::sysconf(_SC_NPROCESSORS_ONLN),
                     is_bound ? digest({reinterpret_cast<char*>(&allowed), sizeof allowed}) : "");
}

std::string cgroup_limits(const Environment&) {
  const std::string groups = try_read_file("/proc/self/cgroup").value_or("");
  const std::size_t own = groups.find("0::/");
  Strings folders{"/sys/fs/cgroup/"};
  if (own != std::string::npos) folders.push_back(folders[0] + split(groups.substr(own + 4), '\n')[0] + "/");
  std::string limits;
  for (const auto& folder : folders) {
    for (const char* name : {"cpu.max", "memory.max", "cpu/cpu.cfs_quota_us", "memory/memory.limit_in_bytes"}) {
      const std::string limit = try_read_file(folder + name).value_or("max");
      if (!limit.starts_with("max") && !contains(limits, limit)) limits += limit;
    }
  }
  return limits;
}

std::string memory_limits(const Environment&) {
  std::string limits;
  for (const auto resource : {RLIMIT_STACK, RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limits += fmt::format("{} ", limit.rlim_cur);
  }
  return limits;
}

std::string gpus(const Environment&) {
  const auto driver = try_read_file("/proc/driver/nvidia/version");
  if (!driver) return ::access("/dev/dxg", F_OK) == 0 ? "WSL" : "";
  std::string found = digest(*driver) + join(list_folder("/proc/driver/nvidia/gpus"), " ");
  for (const auto& name : list_folder("/dev")) {
    const bool is_gpu = name.starts_with("nvidia") && parse_integer(name.substr(6));
    if (is_gpu && ::access(("/dev/" + name).c_str(), R_OK | W_OK) == 0) found += " " + name;
  }
  return found;
}

struct MachineFact {
  std::string_view name;
  std::string (*ask)(const Environment&);
};
constexpr MachineFact machine_facts[] = {
    {"host name", [](const Environment&) { return std::string(system_names().nodename); }},
    {"user", [](const Environment&) { return fmt::format("{} {}", ::getuid(), ::getgid()); }},
    {"kernel", [](const Environment&) { return std::string(system_names().release); }},
    {"kind of CPU", kind_of_cpu},
    {"number of cores", cores},
    {"cgroup limit", cgroup_limits},
    {"limit on the stack or on memory", memory_limits},
    {"GPU or driver", gpus}};

}  // namespace

Strings machine_fact_names() {
  Strings names;
  for (const MachineFact& fact : machine_facts) names.emplace_back(fact.name);
  return names;
}

std::string machine_fact(std::string_view name, const Environment& environment) {
  const auto* fact = std::ranges::find(machine_facts, name, &MachineFact::name);
  return fact != std::end(machine_facts) ? fact->ask(environment) : "";
}

}  // namespace glowplug
