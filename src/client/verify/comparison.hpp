#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// Compares prepared runs with bare ones, leaving out whatever the bare ones disagree on. It makes no system call.
namespace glowplug {

// All that one run was seen to do.
struct Trial {
  int exit_status = 0;
  std::string output;
  std::string errors;
  std::map<std::string, std::string> files;
};

struct Difference {
  enum class Kind : std::uint8_t {
    changed,       // the bare runs agree, and a prepared one does not
    frozen,        // new in each bare run, and the same in each prepared one
    unrepeatable,  // the bare runs disagree, so it cannot be checked
  };
  Kind kind = Kind::changed;
  std::string what;  // "standard output, line 3"
  std::string bare;
  std::string other;  // a prepared run's; for `unrepeatable`, another bare run's
};

// The first difference of each kind in the status, in each output, and in each file. It takes two bare runs to find
// what is unrepeatable, and two prepared ones as well to find what is frozen.
std::vector<Difference> compare_trials(const std::vector<Trial>& bare, const std::vector<Trial>& prepared);

}  // namespace glowplug
