#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/clock.hpp"

namespace glowplug {

// Decides which of the client's signals the program has not had. A witness process shares the client's process
// group: a signal that both get, within a short time, was sent to the group, and the rest to the client alone.
class SignalRelay {
 public:
  static constexpr Seconds window{0.020};

  struct Signal {
    int number = 0;
    bool was_for_group = false;
    bool operator==(const Signal&) const = default;
  };

  void client_got(int number, Instant when);
  void witness_got(int number, Instant when);

  [[nodiscard]] bool is_waiting_on(int number) const;
  // When the next signal will have waited long enough for the witness.
  [[nodiscard]] std::optional<Instant> next_deadline() const;
  // The signals whose addressee is now known, in order.
  std::vector<Signal> take_decided(Instant when);

 private:
  struct Waiting {
    Signal signal;
    Instant since;
  };

  std::vector<Waiting> waiting_;
  std::map<int, Instant> last_witnessed_;
};

}  // namespace glowplug
