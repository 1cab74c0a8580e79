#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "cli/completion.hpp"

extern "C" const char glowplug_bash_script[], glowplug_zsh_script[], glowplug_fish_script[];

namespace glowplug::cli {
namespace {

const Strings& shells() {
  static const Strings names{"bash", "zsh", "fish"};
  return names;
}

std::optional<std::string> shell_of(const fs::path& program) {
  const std::string name = program.filename();
  const auto shell = std::ranges::find_if(shells(), [&](const std::string& each) { return name.starts_with(each); });
  return shell != shells().end() ? std::optional(*shell) : std::nullopt;
}

// The parent comes first, since $SHELL names the login shell and not the one in use.
std::string calling_shell() {
  const std::string parent = link_target(fmt::format("/proc/{}/exe", ::getppid()));
  if (const auto shell = shell_of(parent)) return *shell;
  if (parent.ends_with("sh") || parent.ends_with("/ksh93")) {
    throw Error(fmt::format("{} is not bash, zsh or fish. There, type `glowplug python` itself.", printable(parent)));
  }
  return shell_of(Environment::current().text("SHELL")).value_or("bash");
}

std::string fish_quote(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

// The script names this very file, so that it outlasts a change of PATH.
std::string script_for(const std::string& shell) {
  const std::string self = link_target("/proc/self/exe");
  if (shell == "fish") return fmt::format("set -g _glowplug {}\n{}", fish_quote(self), glowplug_fish_script);
  return fmt::format("_glowplug={}\n{}", shell_quote(self),
                     shell == "zsh" ? glowplug_zsh_script : glowplug_bash_script);
}

int shell(const Arguments& arguments) {
  if (arguments.has("--complete")) {
    fmt::print("{}", complete(arguments.command));
    return exit_status::ok;
  }
  if (!arguments.command.empty()) throw Error("only --complete takes words after --");
  fmt::print("{}", script_for(arguments.has("SHELL") ? *arguments.value("SHELL") : calling_shell()));
  return exit_status::ok;
}

}  // namespace

Command shell_command() {
  return {
      .name = "shell",
      .summary = "Print shell code that sends plain python through glowplug, and adds completions",
      .example = "eval \"$(glowplug shell)\"",
      .options = {{.name = "SHELL", .help = "Which shell (default: the one that calls)", .choices = shells()},
                  {.name = "--complete", .help = "List what may stand for the last word after --, for completions"}},
      .wrapped = Wrapped::after_dashes,
      .run = shell};
}

}  // namespace glowplug::cli
