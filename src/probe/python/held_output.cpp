#include "probe/python/held_output.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "probe/clone.hpp"
#include "probe/journal_format.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/module.hpp"
#include "probe/python/restart.hpp"

namespace glowplug::probe {
namespace {

constexpr int tick_ms = 2;
constexpr int longest_hold_ms = 250;

enum class State { empty, held, in_use, escaping, over };
struct Piece {
  int fd;
  int size;
};

std::atomic<State> state = State::empty;
std::atomic<bool> restarts_at_limit = false;
char buffer[64 << 10];
std::size_t used = 0;
pid_t program = 0;
pid_t minder = 0;
// The minder has our thread's memory but is no thread, so it may not look anything up.
decltype(&::write) real_write = nullptr;
decltype(&::kill) real_kill = nullptr;

bool change(State from, State to) {
  return state.compare_exchange_strong(from, to);
}

void write_out() {
  for (std::size_t at = 0; at < used;) {
    Piece piece{};
    std::memcpy(&piece, buffer + at, sizeof piece);
    at += sizeof piece + piece.size;
    for (ssize_t left = piece.size, count = 1; left > 0 && count > 0; left -= count)
      count = TEMP_FAILURE_RETRY(real_write(piece.fd, buffer + at - left, left));
  }
}

int mind(void*) {
  const timespec tick{.tv_nsec = tick_ms * 1'000'000};
  for (int waited = 0, limit = longest_hold_ms;; waited += tick_ms) {
    const bool has_died = ::getppid() != program;
    if (waited == longest_hold_ms && restarts_at_limit && real_kill(program, protocol::notice_signal()) == 0)
      limit *= 4;
    if (has_died ? state != State::over : waited >= limit && change(State::held, State::escaping)) break;
    if (has_died) return 0;
    ::nanosleep(&tick, nullptr);
  }
  write_out();
  return 0;
}

// With no signal for its end, wait() does not see it.
bool start_minder() {
  alignas(16) static char stack[32 << 10];
  real_write = NEXT(write);
  real_kill = NEXT(kill);
  program = ::getpid();
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &usual);
  minder = clone_in_this_memory(mind, stack + sizeof stack, CLONE_FILES);
  ::pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  return minder > 0;
}

// Whether the output is still ours to write or drop.
bool end_minder() {
  if (minder <= 0) return false;
  const bool is_ours = change(State::held, State::in_use);
  if (is_ours) real_kill(minder, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(std::exchange(minder, 0), nullptr, __WCLONE));
  state = is_ours ? State::over : State::escaping;
  if (restarts_at_limit.exchange(false)) std::signal(protocol::notice_signal(), SIG_DFL);
  return is_ours;
}

PyObject* restart_at_limit(PyObject*, PyObject* arguments) {
  int is_wanted = 0;
  if (PyArg_ParseTuple(arguments, "p", &is_wanted) == 0) return nullptr;
  const auto on_limit = [](int) {
    if (restarts_at_limit && state == State::held) restart_for_open_risk();
  };
  if (is_wanted != 0) std::signal(protocol::notice_signal(), on_limit);
  restarts_at_limit = is_wanted != 0;
  return none();
}

}  // namespace

bool hold_output(int fd, std::string_view bytes) {
  const Piece piece{fd, static_cast<int>(bytes.size())};
  if (bytes.size() + sizeof piece > sizeof buffer - used) return false;
  if (state == State::empty && start_minder()) state = State::held;
  if (!change(State::held, State::in_use)) return false;
  std::memcpy(::mempcpy(buffer + used, &piece, sizeof piece), bytes.data(), bytes.size());
  used += sizeof piece + bytes.size();
  state = State::held;
  return true;
}

void release_output() {
  const int error = errno;
  if (end_minder()) write_out();
  errno = error;
}

bool discard_output() {
  return state == State::empty || end_minder();
}

bool has_output_escaped() {
  return state == State::escaping;
}

void add_held_output(PyObject* module) {
  define(module, "restart_at_limit", restart_at_limit);
}

}  // namespace glowplug::probe
