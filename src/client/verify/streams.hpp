#pragma once

#include <sys/types.h>

#include <array>
#include <string>

#include "base/fd.hpp"

namespace glowplug {

// All of this process's standard input, so that each trial can have it. Nothing from a terminal or another device.
std::string take_standard_input();

// The standard streams of one trial. Each is of the kind that this process has: a terminal, a pipe, a socket or a
// file. An output that goes to another device, such as /dev/null, becomes a file, or it could not be compared.
class TrialStreams {
 public:
  explicit TrialStreams(std::string input);

  // In the forked child: puts them in place.
  void adopt();
  // Feeds the input and collects the outputs until the child has ended. Returns its wait status.
  int serve(pid_t child);
  [[nodiscard]] const std::string& text_of(int fd) const { return streams_.at(fd).text; }

 private:
  struct Stream {
    Fd theirs;  // we keep it open too, so that writing the input never raises SIGPIPE
    Fd ours;    // none for a file
    std::string text;
  };

  void feed();
  bool collect();

  std::array<Stream, 3> streams_;
  std::size_t bytes_fed_ = 0;
  bool ends_input_by_closing_ = false;
};

}  // namespace glowplug
