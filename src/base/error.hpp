#pragma once

#include <stdexcept>
#include <string>

namespace glowplug {

namespace exit_status {
constexpr int ok = 0;
constexpr int finding = 1;
constexpr int bad_input = 2;
constexpr int own_failure = 125;
constexpr int not_executable = 126;
constexpr int not_found = 127;
}  // namespace exit_status

// The one way to report a failure. The message says what happened, the evidence, and the fix.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int status = exit_status::bad_input)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

// "`what`: " followed by the text of errno.
[[nodiscard]] Error errno_error(const std::string& what);

}  // namespace glowplug
