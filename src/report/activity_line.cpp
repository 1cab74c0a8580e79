#include "report/activity_line.hpp"

#include <unistd.h>

#include <memory>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "report/terminal.hpp"

namespace glowplug {
namespace {

struct ActivityLine {
  Terminal terminal = Terminal::of(STDERR_FILENO);
  bool is_drawn = false;

  void show(const std::string& text) {
    if (!terminal.is_interactive || (text.empty() && !is_drawn)) return;
    write_all(STDERR_FILENO, "\r\033[K" + printable(text).substr(0, terminal.columns - 1));
    is_drawn = !text.empty();
  }
  ~ActivityLine() { show(""); }
};

}  // namespace

std::function<void(const std::string&)> show_activity() {
  return [line = std::make_shared<ActivityLine>()](const std::string& doing) {
    line->show(doing.empty() ? "" : "Preparing: " + doing);
  };
}

}  // namespace glowplug
