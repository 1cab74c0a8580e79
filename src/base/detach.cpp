#include "base/detach.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"

namespace glowplug {

void release_inherited_descriptors(std::vector<int> kept) {
  const int nowhere = ::open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (std::ranges::count(kept, stream) > 0) continue;
    ::dup2(nowhere, stream);
    kept.push_back(stream);
  }
  close_descriptors_except(kept);
}

}  // namespace glowplug
