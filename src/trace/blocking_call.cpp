#include "trace/blocking_call.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "trace/process_files.hpp"

namespace glowplug::trace {
namespace {

constexpr std::size_t most_descriptors = 32;

std::vector<int> polled_descriptors(std::uint64_t list, std::uint64_t count, const ReadMemory& bytes_at) {
  const std::string bytes = bytes_at(list, std::min<std::uint64_t>(count, most_descriptors) * sizeof(pollfd));
  std::vector<int> numbers;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(pollfd)) numbers.push_back(number_in<int>(bytes, at));
  return numbers;
}

std::vector<int> selected_descriptors(int count, std::initializer_list<std::uint64_t> sets,
                                      const ReadMemory& bytes_at) {
  std::vector<int> numbers;
  for (const std::uint64_t set : sets) {
    const std::string bits = set != 0 ? bytes_at(set, (std::clamp(count, 0, FD_SETSIZE) + 7) / 8) : "";
    for (std::size_t bit = 0; bit < 8 * bits.size() && numbers.size() < most_descriptors; ++bit) {
      if (((bits[bit / 8] >> (bit % 8)) & 1) != 0) numbers.push_back(static_cast<int>(bit));
    }
  }
  return numbers;
}

}  // namespace

BlockingCall blocking_call(std::string_view system_call, const ReadMemory& bytes_at) {
  using Kind = BlockingCall::Kind;
  const Strings fields = words(system_call);
  if (fields.size() < 7) return {};
  const auto value = [&](int position) { return std::strtoull(fields[position + 1].c_str(), nullptr, 16); };
  const auto number = [&](int position) { return static_cast<int>(value(position)); };
  const auto on_any_of = [](std::vector<int> numbers) {
    return BlockingCall{numbers.empty() ? Kind::timer : Kind::descriptors, std::move(numbers)};
  };
  constexpr int wait_for_lock_of_open_file = 38;  // F_OFD_SETLKW
  constexpr int epoll_pwait2 = 441;
  switch (parse_integer(fields[0]).value_or(-1)) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return {Kind::timer};
    case SYS_futex:
      return {.kind = Kind::futex, .has_timeout = value(3) != 0, .is_shared = (value(1) & FUTEX_PRIVATE_FLAG) == 0};
    case SYS_poll:
    case SYS_ppoll:
      return on_any_of(polled_descriptors(value(0), value(1), bytes_at));
    case SYS_select:
    case SYS_pselect6:
      return on_any_of(selected_descriptors(number(0), {value(1), value(2)}, bytes_at));
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case epoll_pwait2:
      return {.kind = Kind::event_queue, .numbers = {number(0)}, .has_timeout = number(3) > 0};
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendfile:
    case SYS_connect:
    case SYS_accept:
    case SYS_accept4:
      return {Kind::descriptors, {number(0)}};
    case SYS_wait4:
      return {Kind::child, {number(0)}};
    case SYS_waitid:
      return {Kind::child, {number(0) == P_PID ? number(1) : -1}};
    case SYS_flock:
      return {Kind::lock, {number(0)}};
    case SYS_fcntl:
      if (number(1) != F_SETLKW && number(1) != wait_for_lock_of_open_file) return {};
      return {Kind::lock, {number(0)}};
    case SYS_open:
      return {.kind = Kind::named_pipe, .path = value(0)};
    case SYS_openat:
      return {.kind = Kind::named_pipe, .path = value(1)};
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return {Kind::signal};
    default:
      return {};
  }
}

}  // namespace glowplug::trace
