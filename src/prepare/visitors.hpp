#pragma once

#include <functional>
#include <list>

#include "base/process_watch.hpp"
#include "prepare/rendezvous.hpp"

namespace glowplug {

// Every wait of a preparer goes through here, so that it can always answer `status --wait`, `why` and `stop`.
class Visitors {
 public:
  // Thrown by wait_for(), on `stop` or at the end of a batch job.
  struct Dismissed {};

  // For `warm`, which has no socket and tells its user instead.
  explicit Visitors(std::function<void(const std::string&)> on_progress) : on_progress_(std::move(on_progress)) {}
  Visitors(PreparerSocket socket, std::optional<ProcessWatch> job);
  Visitors(const Visitors&) = delete;
  Visitors& operator=(const Visitors&) = delete;
  ~Visitors();

  // True once `fd` can be read. It returns early for a visitor.
  bool wait_for(int fd, Instant deadline);
  void say(const std::string& doing);
  // Lets those go who wait for learning, and with `are_builds_over` all others too.
  void release(bool are_builds_over);
  void note_end_of_run();

 private:
  struct Visitor {
    Channel channel;
    std::optional<protocol::Wait> waits;
    std::optional<std::vector<Fd>> gpu;  // of a run that is ending
  };
  void hear();

  PreparerSocket socket_;
  std::optional<ProcessWatch> job_;
  std::function<void(const std::string&)> on_progress_;
  std::list<Visitor> visitors_;
  std::string doing_;
  bool has_learned_ = false;
  Instant next_word_;
};

}  // namespace glowplug
