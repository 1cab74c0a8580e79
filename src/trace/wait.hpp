#pragma once

#include <memory>
#include <string>

#include "base/text.hpp"

// The two things that a look at a thread can add to its steps: what it waits for, and where it is.
namespace glowplug::trace {

// From the vaguest to the most telling.
enum class Awaited { unknown, thread, pipe, child, timer, input, file, listener, lock, network, lookup };

struct Wait {
  Awaited on = Awaited::unknown;
  std::string name;     // "TCP connection to 10.0.0.1:443"
  std::string subject;  // the bare host of a lookup
  bool is_polling = false;

  // What it waits for is done by some other thread or process, which may have more to say.
  [[nodiscard]] bool is_for_others() const { return on <= Awaited::child; }
  bool operator==(const Wait&) const = default;
};

// A library's frame on a Python stack.
struct Call {
  std::string function;   // "torch.nn.modules.linear.reset_parameters", alike in every Python
  std::string qualified;  // with its class, where Python tells it
  std::string file;
};

// A Python stack from the user's line inwards, or from the start of the module that is being imported.
struct Place {
  std::string where;
  bool is_users = false;    // otherwise `where` is the outermost line, as in `python -c`, or empty
  bool is_import = false;   // it ends in the import system, and has no line
  std::vector<Call> calls;  // innermost first
};

// Equal places are one object. Null where no Python stack was seen.
using PlaceRef = std::shared_ptr<const Place>;

}  // namespace glowplug::trace
