#include "cli/help.hpp"

#include <algorithm>

namespace glowplug::cli {
namespace {

constexpr const char* closing_sections = R"(.SH EXIT STATUS
.B run
and
.B trace
exit as COMMAND does, with 126 and 127 as a shell has them and 125 for a failure of glowplug's own.
The others exit with 0 if all is well, 1 for a finding or an unmet requirement,
and 2 for bad usage or unreadable input.
.SH ENVIRONMENT
.TP
.B GLOWPLUG_DISABLE
If it is 1, run is a bare exec.
.TP
.B GLOWPLUG_HOME
A folder for all settings, caches and sockets, in place of the XDG folders.
.TP
.B GLOWPLUG_LEVEL, GLOWPLUG_SPARES, ...
Each outranks the setting of the same name in the file.
.TP
.B NO_COLOR
If it is not empty, a terminal gets no colour.
A pipe never does.
.SH FILES
.TP
.I ~/.config/glowplug/glowplug.toml
Settings, such as level = "fork" or spares = "never".
.TP
.I /etc/glowplug.toml
The same settings, as ceilings that users cannot raise.
.TP
.I ~/.cache/glowplug
What was learned and warmed.
It can be deleted at any time.
.SH SEE ALSO
The manual, in the docs folder of glowplug's source.
)";

// One line that roff prints as it is, so that an example can be pasted.
std::string roff(std::string_view text) {
  std::string line = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        line += "\\e";
        break;
      case '-':
        line += "\\-";
        break;
      case '\'':
        line += "\\(aq";
        break;
      case '`':
        line += "\\(ga";
        break;
      default:
        line += letter;
    }
  }
  return line + "\n";
}

std::string section_of(const Command& command) {
  std::string text = ".SS " + roff(usage_of(command)) + roff(command.summary + ".");
  for (const Option& option : command.options) {
    const std::string value = option.choices.empty() ? option.value : join(option.choices, "|");
    text += ".TP\n.B " + roff(value.empty() ? option.name : option.name + " " + value) + roff(option.help + ".");
  }
  return text + ".PP\nExample:\n.RS\n.nf\n" + roff(command.example) + ".fi\n.RE\n";
}

}  // namespace

std::string usage_of(const Command& command) {
  std::string usage = "glowplug " + command.name;
  if (!std::ranges::all_of(command.options, &Option::is_operand)) usage += " [OPTIONS]";
  for (const Option& option : command.options) {
    const std::string operand = option.name + (option.repeats ? "..." : "");
    if (option.is_operand()) usage += option.required ? " " + operand : " [" + operand + "]";
  }
  if (command.wrapped == Wrapped::after_options) usage += " [--] COMMAND...";
  if (command.wrapped == Wrapped::after_dashes) usage += " [-- COMMAND...]";
  return usage;
}

std::string man_page(const std::vector<Command>& commands) {
  std::string page = ".TH GLOWPLUG 1 \"\" \"glowplug " GLOWPLUG_VERSION "\"\n.nh\n.SH NAME\n";
  page += "glowplug \\- start GPU programs at once\n.SH SYNOPSIS\n.nf\nglowplug COMMAND...\n";
  for (const Command& command : commands) page += roff(usage_of(command));
  page += ".fi\n.SH DESCRIPTION\n" + roff(purpose) + roff(shorthand) + ".SH COMMANDS\n";
  for (const Command& command : commands) page += section_of(command);
  return page + closing_sections;
}

}  // namespace glowplug::cli
