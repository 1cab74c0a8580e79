#pragma once

#include <string>
#include <string_view>

namespace glowplug {

enum class Colour { bold = 1, dim = 2, red = 31, green = 32, yellow = 33, blue = 34, magenta = 35, cyan = 36 };

// What a view may assume about where its text goes. The default suits a pipe.
struct Terminal {
  bool is_interactive = false;
  bool has_colour = false;
  int columns = 100;

  // Respects NO_COLOR and TERM=dumb.
  static Terminal of(int fd);
  [[nodiscard]] std::string paint(Colour colour, std::string_view text) const;
};

}  // namespace glowplug
