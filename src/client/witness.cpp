#include "client/witness.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>

#include "base/process.hpp"
#include "base/signals.hpp"

namespace glowplug {
namespace {

bool is_stopped(pid_t pid) {
  return process_state(pid).value_or(ProcessState()).state == 'T';
}

void bear_witness(Channel client, pid_t client_pid) {
  const BlockedSignals signals;  // under gVisor, an inherited descriptor would tell of the client's
  pid_t stopped_program = 0;
  while (client) {
    std::array<pollfd, 2> watched{{{.fd = client.fd(), .events = POLLIN}, {.fd = signals.fd(), .events = POLLIN}}};
    ::poll(watched.data(), watched.size(), stopped_program != 0 ? 50 : -1);
    const Received question = client.try_receive();
    if (const auto* stop = question.as<protocol::WakeWith>()) stopped_program = static_cast<pid_t>(stop->program);
    protocol::Sightings answer{.is_answer = question.as<protocol::Sightings>() != nullptr};
    for (const auto& signal : signals.take_pending()) answer.signals.push_back(signal.ssi_signo);
    if (answer.is_answer || !answer.signals.empty()) client.send(answer);
    if (stopped_program != 0 && !is_stopped(stopped_program) && is_stopped(client_pid)) ::kill(client_pid, SIGCONT);
  }
}

}  // namespace

Witness::Witness(const std::string& name) {
  auto [ours, theirs] = Channel::make_pair();
  channel_ = std::move(ours);
  const BlockedSignals from_birth;
  const pid_t client = ::getpid();
  pid_ = fork_child([&, &socket = theirs] {
    std::vector<int> kept = lifeline_.fds();
    kept.push_back(socket.get());
    close_descriptors_except(kept);
    ::prctl(PR_SET_NAME, name.c_str());
    bear_witness(Channel(std::move(socket)), client);
    lifeline_.release();
    return 0;
  });
}

Witness::~Witness() {
  lifeline_.release();
  ::kill(pid_, SIGKILL);
  reap(pid_);
}

std::vector<int> Witness::take_sightings(bool all) {
  const Instant deadline = now() + Seconds(all && channel_.send(protocol::Sightings{}) ? 2 : 0);
  std::vector<int> numbers;
  while (const Received message = channel_.receive(deadline)) {
    const auto* seen = message.as<protocol::Sightings>();
    if (seen != nullptr) numbers.insert(numbers.end(), seen->signals.begin(), seen->signals.end());
    if (seen != nullptr && seen->is_answer) break;
  }
  return numbers;
}

void Witness::wake_client_with(pid_t program) {
  channel_.send(protocol::WakeWith{program});
}

}  // namespace glowplug
