#pragma once

#include "base/message.hpp"
#include "host/settings.hpp"
#include "run/python_command.hpp"

namespace glowplug {

// What a client tells its keeper about a run.
struct Request {
  PythonCommand python;
  Environment environment;
  std::string folder;
  int terminals = 0;  // a bit for each of descriptors 0 to 2
  std::string terminal_size;
  Settings settings;

  [[nodiscard]] Message to_message() const;
  static Request from_message(const Message& message);

  // A Jupyter kernel: it lives long, is restarted without a pause, and runs code that cannot be read beforehand.
  [[nodiscard]] bool is_kernel() const;
  // Names the profile. Of the arguments, only those that choose code are part of it.
  [[nodiscard]] std::string command_id() const;
  // The same for two requests only if Python would start alike for both.
  [[nodiscard]] std::string interpreter_id() const;
};

}  // namespace glowplug
