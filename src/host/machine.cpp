#include "host/machine.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "host/kernel_cache.hpp"

namespace glowplug {
namespace {

using protocol::Fact;

utsname system_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

std::string old_kernel() {
  const Strings numbers = split(system_names().release, '.');
  return numbers.size() > 1 && parse_integer(numbers[0]).value_or(0) < 5 ? numbers[0] + "." + numbers[1] : "";
}

std::string kind_of_cpu() {
#ifdef __x86_64__
  unsigned model, unused, features, more_features;
  __cpuid(1, model, unused, features, more_features);
  unsigned newer[3] = {};
  __get_cpuid_count(7, 0, &unused, &newer[0], &newer[1], &newer[2]);
  constexpr unsigned mitigations = 0xFC002E00;  // which come with microcode, and which no library looks at
  unsigned saved_registers = 0;                 // by the kernel
  if ((features & bit_OSXSAVE) != 0) asm("xgetbv" : "=a"(saved_registers), "=d"(unused) : "c"(0));
  return fmt::format("{:x} {:x} {:x} {:x} {:x} {:x} {:x}", model, features, more_features, newer[0], newer[1],
                     newer[2] & ~mitigations, saved_registers);
#else
  return fmt::format("{:x} {:x}", ::getauxval(AT_HWCAP), ::getauxval(AT_HWCAP2));
#endif
}

std::string all_cores() {
  return fmt::format("{} of {} {}", ::sysconf(_SC_NPROCESSORS_ONLN), ::sysconf(_SC_NPROCESSORS_CONF),
                     try_read_file("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list").value_or(""));
}

// A job gets other cores each time. Which ones matters only where threads are bound to them.
std::string own_cores(const Environment& environment) {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  const bool is_bound = std::ranges::any_of(words(protocol::binding_variables),
                                            [&](const auto& name) { return environment.is_on(name); });
  return fmt::format("{} {}", CPU_COUNT(&allowed),
                     is_bound ? digest({reinterpret_cast<char*>(&allowed), sizeof allowed}) : "");
}

std::string cgroup_limits() {
  Strings folders{"/sys/fs/cgroup/", "/sys/fs/cgroup/cpu/", "/sys/fs/cgroup/memory/"};
  for (const auto& line : split(try_read_file("/proc/self/cgroup").value_or(""), '\n')) {
    const Strings fields = split(line, ':');  // number, controllers, path
    // A job's limit is often on a group above its own.
    for (fs::path group = fields.size() == 3 ? fields[2] : ""; group.has_relative_path(); group = group.parent_path())
      folders.push_back(folders[0] + fields[1] + group.native() + "/");
  }
  std::string limits;
  for (const auto& folder : folders) {
    for (const char* name : {"cpu.max", "memory.max", "cpu.cfs_quota_us", "memory.limit_in_bytes"}) {
      const std::string limit = try_read_file(folder + name).value_or("max");
      if (!limit.starts_with("max") && !contains(limits, name + limit)) limits += name + limit;
    }
  }
  return limits;
}

// Which of a machine's GPUs a job gets matters only if they are of several kinds.
std::string gpus(const Environment& environment) {
  const auto driver = try_read_file("/proc/driver/nvidia/version");
  if (!driver) return may_have_gpu(environment) ? "unknown" : "";
  const Strings places = list_folder("/proc/driver/nvidia/gpus");
  std::set<std::string> kinds;
  for (const auto& place : places)
    kinds.insert(try_read_file("/sys/bus/pci/devices/" + place + "/device").value_or(place));
  Strings usable = list_folder("/dev");
  std::erase_if(usable, [](const auto& name) {
    return !name.starts_with("nvidia") || !parse_integer(name.substr(6)) ||
           ::access(("/dev/" + name).c_str(), R_OK | W_OK) != 0;
  });
  return digest(*driver) + (kinds.size() == 1 ? fmt::format("{}{}", *kinds.begin(), usable.size())
                                              : join(places, " ") + join(usable, " "));
}

// Python's start looks for packages under the home folder. Where there can be none, any home is as good as another.
std::string user_site(const Environment& environment) {
  const auto home = environment.get("HOME");
  if (!home) return std::to_string(::getuid());
  const auto is_pythons = [&](const auto& name) { return name.starts_with("python3"); };
  return std::ranges::any_of(list_folder(*home + "/.local/lib"), is_pythons) ? *home : "";
}

}  // namespace

std::string machine_fact(Fact fact, const Environment& environment) {
  switch (fact) {
    case Fact::host_name:
      return system_names().nodename;
    case Fact::user:
      return fmt::format("{} {}", ::getuid(), ::getgid());
    case Fact::kernel:
      return fmt::format("{} {}", system_names().release, system_names().version);
    case Fact::old_kernel:
      return old_kernel();
    case Fact::kind_of_cpu:
      return kind_of_cpu();
    case Fact::all_cores:
      return all_cores();
    case Fact::own_cores:
      return own_cores(environment);
    case Fact::memory:
      return std::to_string(::sysconf(_SC_PHYS_PAGES));
    case Fact::cgroup:
      return cgroup_limits();
    case Fact::stack_limit:
      return std::to_string(soft_limit(RLIMIT_STACK));
    case Fact::memory_limit:
      return fmt::format("{} {}", soft_limit(RLIMIT_AS), soft_limit(RLIMIT_DATA));
    case Fact::gpus:
      return gpus(environment);
    case Fact::user_site:
      return user_site(environment);
  }
  return "";
}

std::string_view words_for(Fact fact) {
  constexpr std::string_view words[] = {"host name",
                                        "user",
                                        "kernel",
                                        "kernel",
                                        "kind of CPU",
                                        "machine's number of cores",
                                        "number of cores that it may use",
                                        "machine's memory",
                                        "cgroup limit",
                                        "limit on the stack",
                                        "limit on memory",
                                        "GPU or driver",
                                        "folder of the user's own packages"};
  static_assert(std::size(words) == names_like(Fact()).size());
  return words[static_cast<int>(fact)];
}

}  // namespace glowplug
