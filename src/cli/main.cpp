#include <unistd.h>

#include "base/fd.hpp"
#include "cli/parser.hpp"

int main(int count, char** arguments) {
  try {
    return glowplug::cli::dispatch({arguments + 1, arguments + count});
  } catch (const glowplug::Error& error) {
    glowplug::write_all(STDERR_FILENO, std::string("glowplug: ") + error.what() + "\n");
    return error.status();
  }
}
