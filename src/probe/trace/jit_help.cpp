#include "probe/trace/jit_help.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "probe/clone.hpp"
#include "probe/loaded_objects.hpp"
#include "probe/trace/hooking.hpp"
#include "probe/trace/observer.hpp"

namespace glowplug::probe {
namespace {

// What the program has compiled for one library.
struct Account {
  const char* path = nullptr;  // the loader's own string, so its address names the library
  std::uint64_t jit_ns = 0;
  int loads = 0;
  int ask_at_loads = 1;
};

std::array<char, PATH_MAX> helper_path;
pid_t own_pid = 0;
// The driver may compile on a thread of its own.
std::atomic<const void*> compiled_for;
std::atomic<std::uint64_t> unbooked_ns;

// These belong to the thread that holds `is_busy`.
std::atomic<bool> is_busy;
std::array<Account, 64> accounts;
std::array<const char*, 8> command;
alignas(16) std::array<std::array<char, 32 << 10>, 2> stacks;

Account* account_of(const char* path) {
  auto* found = std::ranges::find_if(accounts, [&](const Account& each) { return !each.path || each.path == path; });
  if (found == accounts.end()) return nullptr;
  found->path = path;
  return found;
}

// The next two run in the program's memory with all signals blocked, and may only make system calls.
int become_helper(void*) {
  ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  ::syscall(SYS_execve, helper_path.data(), command.data(), environ);
  return 1;
}

// A process that has called exec sends SIGCHLD, and wait() finds it. This parent in between does neither.
int stand_between(void*) {
  ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (::syscall(SYS_getppid) != own_pid) return 1;
  const int helper = clone_in_this_memory(become_helper, stacks[1].end(), CLONE_VFORK | SIGCHLD);
  int status = 0;
  if (helper < 0 || ::syscall(SYS_wait4, helper, &status, 0, nullptr) != helper) return 1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int run_helper() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const int between = clone_in_this_memory(stand_between, stacks[0].end(), CLONE_FILES);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  int status = 0;
  // Not waitpid(), where a thread can be cancelled.
  while (between > 0 && ::syscall(SYS_wait4, between, &status, __WCLONE, nullptr) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

template <typename... Arguments>
bool ask_driver(void* driver, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(real_dlsym(driver, name));
  return function != nullptr && function(arguments...) == 0;
}

// Returns whether to ask again.
bool ask_helper(const Account& account, const char* library) {
  constexpr int major_attribute = 75;
  int device = 0;
  int major = 0;
  int minor = 0;
  int version = 0;
  void* driver = real_dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  // A library can be loaded with no context, and is then for no one device.
  if (driver != nullptr && !ask_driver(driver, "cuCtxGetDevice", &device)) device = 0;
  const bool is_known = driver != nullptr &&
                        ask_driver(driver, "cuDeviceGetAttribute", &major, major_attribute, device) &&
                        ask_driver(driver, "cuDeviceGetAttribute", &minor, major_attribute + 1, device) &&
                        ask_driver(driver, "cuDriverGetVersion", &version);
  ::dlerror();
  if (!is_known) return true;

  const std::array numbers{device, major * 10 + minor, version, static_cast<int>(account.jit_ns / 1'000'000),
                           account.loads};
  std::array<std::array<char, 16>, numbers.size()> texts;
  command = {protocol::jit_helper_title, library};
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    std::snprintf(texts[index].data(), texts[index].size(), "%d", numbers[index]);
    command[2 + index] = texts[index].data();
  }
  return run_helper() == protocol::not_worth_it_yet;
}

}  // namespace

void enable_jit_help(const char* glowplug) {
  std::strncpy(helper_path.data(), glowplug, helper_path.size() - 1);
  own_pid = ::getpid();
}

std::uint64_t help_with_jit(const Step& step, std::uint64_t elapsed_ns) {
  if (step.event == Event::jit) {
    unbooked_ns += elapsed_ns;
    compiled_for = step.owner;
  }
  // Only once the driver has returned: until then it holds locks, and has not stored the image.
  const bool has_compiled = step.event == Event::kernel_load && step.owner != nullptr && step.owner == compiled_for;
  if (!has_compiled || ::getpid() != own_pid || is_busy.exchange(true)) return 0;
  compiled_for = nullptr;
  const std::uint64_t began_ns = monotonic_ns();
  const std::uint64_t jit_ns = unbooked_ns.exchange(0);
  const LoadedObject library = LoadedObject::at(step.owner);
  if (Account* account = library ? account_of(library.path) : nullptr) {
    account->jit_ns += jit_ns;
    if (++account->loads == account->ask_at_loads && ask_helper(*account, library.file()))
      account->ask_at_loads += 1 + account->loads / 2;
  }
  is_busy = false;
  return monotonic_ns() - began_ns;
}

}  // namespace glowplug::probe
