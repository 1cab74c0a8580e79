#pragma once

#include "doctor/gather/gather.hpp"

namespace glowplug::doctor {

// Times the driver in another process while the caller reads files. A thread would not do: each timing forks, and a
// fork inherits the locks that other threads hold. For the same reason, make it before any thread.
class DriverInquiry {
 public:
  DriverInquiry(const Environment& environment, Seconds limit);
  // Waits for the timings. Call it once.
  DriverFacts answer();

 private:
  DriverFacts facts_;
  Fd timings_;
  pid_t timer_ = 0;
};

Machine choose_target(const Request& request, const std::optional<DriverFacts>& driver);

}  // namespace glowplug::doctor
