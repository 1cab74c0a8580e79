#include "prepare/visitors.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace glowplug {

Visitors::Visitors(PreparerSocket socket, std::optional<ProcessWatch> job)
    : socket_(std::move(socket)), job_(std::move(job)) {}

Visitors::~Visitors() {
  note_end_of_run();
  if (!socket_.path.empty()) ::unlink(socket_.path.c_str());
}

void Visitors::note_end_of_run() {
  std::erase_if(visitors_, [](const Visitor& visitor) { return visitor.gpu.has_value(); });
  if (!socket_.gpu_path.empty()) ::unlink(std::exchange(socket_.gpu_path, {}).c_str());
}

void Visitors::hear() {
  while (socket_.listener) {
    Fd accepted(::accept4(socket_.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!accepted) break;
    if (Channel channel(std::move(accepted)); channel.peer_is_this_user()) visitors_.push_back({std::move(channel)});
  }
  for (Visitor& visitor : visitors_) {
    Received received = visitor.channel.try_receive();
    if (received.as<protocol::CloseGpu>() != nullptr) {
      visitor.gpu = std::move(received.fds);
      visitor.channel.send(protocol::Done{});
    }
    if (const auto* wait = received.as<protocol::Wait>()) visitor.waits = *wait;
    if (received.as<protocol::Stop>() == nullptr) continue;
    visitor.channel.send(protocol::Leaving{::getpid()});
    throw Dismissed();
  }
  std::erase_if(visitors_, [](const Visitor& visitor) { return !visitor.channel; });
}

bool Visitors::wait_for(int fd, Instant deadline) {
  std::vector<pollfd> watched{{.fd = fd, .events = POLLIN}, {.fd = socket_.listener.get(), .events = POLLIN}};
  for (const Visitor& visitor : visitors_) watched.push_back({.fd = visitor.channel.fd(), .events = POLLIN});
  ::poll(watched.data(), watched.size(), milliseconds_until(std::min(deadline, now() + Seconds(0.5))));
  const bool has_lost_socket = socket_.listener && ::access(socket_.path.c_str(), F_OK) != 0;
  if ((job_ && job_->has_ended()) || has_lost_socket) throw Dismissed();
  hear();
  if (has_learned_) release(false);
  if (now() >= next_word_) say(doing_);
  return watched.front().revents != 0;
}

void Visitors::say(const std::string& doing) {
  doing_ = doing;
  next_word_ = now() + Seconds(1);
  if (on_progress_ && !doing.empty()) on_progress_(doing);
  for (const Visitor& visitor : visitors_) {
    if (visitor.waits) visitor.channel.send(protocol::Busy{doing});
  }
}

void Visitors::release(bool are_builds_over) {
  has_learned_ = !are_builds_over;
  std::erase_if(visitors_, [&](const Visitor& visitor) {
    const bool may_go = visitor.waits && (are_builds_over || !visitor.waits->is_for_builds);
    if (may_go) visitor.channel.send(protocol::Done{});
    return may_go;
  });
}

}  // namespace glowplug
