#include "client/signal_relay.hpp"

#include <csignal>

namespace glowplug {
namespace {

bool is_stop(int number) {
  return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

// As in the kernel. The witness may then never see the first, and a late stop would leave the job stopped.
bool cancels(int later, int earlier) {
  return (later == SIGCONT && is_stop(earlier)) || (is_stop(later) && earlier == SIGCONT);
}

}  // namespace

void SignalRelay::client_got(int number, Instant when) {
  std::erase_if(waiting_, [&](const Waiting& each) { return cancels(number, each.signal.number); });
  // One sighting covers several of the client's, since pending signals merge.
  const bool was_witnessed = last_witnessed_.contains(number) && when - last_witnessed_[number] <= window;
  waiting_.push_back({{number, was_witnessed}, when});
}

void SignalRelay::witness_got(int number, Instant when) {
  last_witnessed_[number] = when;
  const auto is_same = [&](const Waiting& each) { return each.signal.number == number; };
  const auto first = std::ranges::find_if(waiting_, is_same);
  if (first == waiting_.end()) return;
  // `timeout` signals its child and then the group; a process that is not running gets the two as one.
  first->signal.was_for_group = true;
  waiting_.erase(std::remove_if(first + 1, waiting_.end(), is_same), waiting_.end());
}

bool SignalRelay::is_waiting_on(int number) const {
  return std::ranges::any_of(waiting_, [&](const Waiting& each) { return each.signal.number == number; });
}

std::optional<Instant> SignalRelay::next_deadline() const {
  if (waiting_.empty()) return std::nullopt;
  return waiting_.front().since + window;
}

std::vector<SignalRelay::Signal> SignalRelay::take_decided(Instant when) {
  std::vector<Signal> decided;
  while (!waiting_.empty() && (waiting_.front().signal.was_for_group || when >= *next_deadline())) {
    decided.push_back(waiting_.front().signal);
    waiting_.erase(waiting_.begin());
  }
  return decided;
}

}  // namespace glowplug
