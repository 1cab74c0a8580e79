// What an import asks about the machine, and which libraries it looks for. Another machine may answer otherwise.
#include "probe/python/machine_questions.hpp"

#include <execinfo.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "probe/loaded_objects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/journal.hpp"
#include "probe/python/loads.hpp"
#include "probe/python/offers.hpp"

namespace glowplug::probe {
namespace {

using protocol::Fact;

void on_sysconf(int name, const void* caller) {
  if (name == _SC_NPROCESSORS_CONF || name == _SC_NPROCESSORS_ONLN) on_asking_machine(Fact::all_cores, caller);
  if (name == _SC_PHYS_PAGES || name == _SC_AVPHYS_PAGES) on_asking_machine(Fact::memory, caller);
}

void on_limit(int resource, const void* caller) {
  if (resource == RLIMIT_AS || resource == RLIMIT_DATA) on_asking_machine(Fact::memory_limit, caller);
}

void on_uname(const void* caller) {
  // CUPTI, which PyTorch loads, only compares the version with some of Linux 4.
  if (current_notes() != nullptr && std::strstr(library_at(caller), "/libcupti") != nullptr)
    return on_asking_machine(Fact::old_kernel, caller);
  on_asking_machine(Fact::host_name, caller);
  on_asking_machine(Fact::kernel, caller);
}

std::int64_t running_constructor(const LoadedObject& library) {
  void* frames[16];
  const std::span stack(frames, ::backtrace(frames, std::size(frames)));
  const auto is_librarys = [&](const void* address) { return library.is_code(address); };
  const auto beyond = std::find_if_not(std::ranges::find_if(stack, is_librarys), stack.end(), is_librarys);
  if (beyond == stack.end() || LoadedObject::at(*beyond).base != ::getauxval(AT_BASE)) return 0;
  std::uintptr_t nearest = library.base;
  for (const auto constructor : library.constructors()) {
    const auto start = reinterpret_cast<std::uintptr_t>(constructor);
    if (start <= reinterpret_cast<std::uintptr_t>(beyond[-1])) nearest = std::max(nearest, start);
  }
  return static_cast<std::int64_t>(nearest - library.base);
}

// A static variable's flag has this value while the variable is being initialised.
std::int64_t pending_once_flag(const LoadedObject& library) {
  constexpr std::uint64_t pending = 0x100;
  std::int64_t found = 0;
  for (const auto& segment : library.segments) {
    const std::uint64_t end = segment.p_type == PT_LOAD ? segment.p_vaddr + segment.p_memsz : 0;
    for (std::uint64_t address = (segment.p_vaddr + segment.p_filesz + 7) / 8 * 8; address + 8 <= end; address += 8) {
      if (*reinterpret_cast<const std::uint64_t*>(library.base + address) == pending)
        found = static_cast<std::int64_t>(address);
    }
  }
  return found;
}

// Out of line, so that dlopen stays a jump: the loader searches the folders of whoever called it.
__attribute__((noinline)) long on_seeking(long name, long flags, const void* caller) {
  if (name != 0 && (flags & RTLD_GLOBAL) != 0) notice_offer(reinterpret_cast<const char*>(name));
  if (name == 0 || (flags & RTLD_NOLOAD) != 0) return name;
  if (current_notes() == nullptr)
    return reinterpret_cast<long>(notice_load(reinterpret_cast<const char*>(name), caller));
  entry::SoughtLibrary sought{reinterpret_cast<const char*>(name), library_at(caller)};
  if (sought.name.starts_with("libcuda.so")) sought.constructor = running_constructor(LoadedObject::at(caller));
  if (sought.constructor != 0) sought.once_flag = pending_once_flag(LoadedObject::at(caller));
  note(sought);
  return name;
}

}  // namespace

const char* library_at(const void* caller) {
  const LoadedObject library = LoadedObject::at(caller);
  return library && std::strstr(library.path, "/libpython3") == nullptr ? library.path : "";
}

void on_asking_machine(Fact fact, const void* caller) {
  if (current_notes() != nullptr) note(entry::AskedOfMachine{fact, library_at(caller)});
}

}  // namespace glowplug::probe

using namespace glowplug::probe;

#define CALLER __builtin_return_address(0)
#define ASKS(name, fact) BEFORE(name, on_asking_machine(Fact::fact, CALLER))

// NOLINTBEGIN(bugprone-reserved-identifier)
BEFORE(dlopen, a = on_seeking(a, b, CALLER))
BEFORE(sysconf, on_sysconf(static_cast<int>(a), CALLER))
BEFORE(getrlimit, on_limit(static_cast<int>(a), CALLER))
BEFORE(getrlimit64, on_limit(static_cast<int>(a), CALLER))
BEFORE(uname, on_uname(CALLER))
ASKS(gethostname, host_name)
ASKS(__gethostname_chk, host_name)
ASKS(getuid, user)
ASKS(geteuid, user)
ASKS(getgid, user)
ASKS(getegid, user)
ASKS(getresuid, user)
ASKS(getgroups, user)
ASKS(getlogin, user)
ASKS(getlogin_r, user)
ASKS(get_nprocs, all_cores)
ASKS(get_nprocs_conf, all_cores)
ASKS(sched_getaffinity, own_cores)
ASKS(pthread_getaffinity_np, own_cores)
ASKS(sysinfo, memory)
ASKS(get_phys_pages, memory)
// NOLINTEND(bugprone-reserved-identifier)
