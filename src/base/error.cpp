#include "base/error.hpp"

#include <cerrno>
#include <cstring>

namespace glowplug {

Error errno_error(const std::string& what) {
  const int code = errno;
  return Error(what + ": " + std::strerror(code));
}

}  // namespace glowplug
