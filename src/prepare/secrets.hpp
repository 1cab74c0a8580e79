#pragma once

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "protocol/protocol.hpp"

namespace glowplug {

// Takes every value that is not known to be harmless out of what a builder or a spare is given, and puts it into a file
// in memory. The process copies one in only when something asks for it, and then says so.
class Secrets {
 public:
  // Returns the variables that may stay.
  Environment take_from(const Strings& entries, std::vector<protocol::Withheld>& withheld);
  void take_from(protocol::SetVariable& write);
  void take_from(protocol::SetArguments& arguments);

  [[nodiscard]] Fd file() const;

 private:
  std::int64_t add(std::string_view value);

  std::string values_{'\0'};
};

}  // namespace glowplug
