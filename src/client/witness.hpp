#pragma once

#include "base/lifeline.hpp"
#include "protocol/channel.hpp"

namespace glowplug {

// A child of the client that stays in its process group and says which signals reach it.
class Witness {
 public:
  // `name` is the program's, so that a kill by name reaches both or neither.
  explicit Witness(const std::string& name);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int fd() const { return channel_.fd(); }
  // Fires if the witness and the client are killed together, which is what a SIGKILL to their group does.
  [[nodiscard]] const Lifeline& group_lifeline() const { return lifeline_; }

  // With `all`, waits until the witness has told everything that has reached it so far.
  std::vector<int> take_sightings(bool all);
  // The client is about to stop because the program has. The witness wakes it if the program goes on alone.
  void wake_client_with(pid_t program);

 private:
  Lifeline lifeline_;
  Channel channel_;
  pid_t pid_ = 0;
};

}  // namespace glowplug
