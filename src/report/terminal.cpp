#include "report/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/environment.hpp"

namespace glowplug {

Terminal Terminal::of(int fd) {
  Terminal terminal;
  if (::isatty(fd) == 0) return terminal;
  const Environment environment = Environment::current();
  terminal.is_interactive = environment.text("TERM") != "dumb";
  terminal.has_colour = terminal.is_interactive && environment.text("NO_COLOR").empty();
  winsize size{};
  if (::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) terminal.columns = size.ws_col;
  return terminal;
}

std::string Terminal::paint(Colour colour, std::string_view text) const {
  if (!has_colour) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

}  // namespace glowplug
