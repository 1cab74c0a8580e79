#include <fmt/format.h>

#include "cli/command.hpp"
#include "client/jupyter_kernel.hpp"

namespace glowplug::cli {
namespace {

int kernel(const Arguments& arguments) {
  KernelChoice choice{.python = arguments.value("--python"),
                      .display_name = arguments.value("--display-name"),
                      .prefix = arguments.value("--prefix")};
  choice.name = arguments.value("--name").value_or(choice.name);
  if (arguments.value("ACTION") == "install") {
    fmt::print("Installed the kernel in {}. Choose it in Jupyter's kernel menu.\n",
               printable(install_kernel(choice, Environment::current()).native()));
  } else {
    fmt::print("Removed {}.\n", printable(remove_kernel(choice, Environment::current()).native()));
  }
  return exit_status::ok;
}

}  // namespace

Command kernel_command() {
  return {
      .name = "kernel",
      .summary = "Add or remove a Jupyter kernel that restarts at once",
      .example = "glowplug kernel install --python .venv/bin/python",
      .options = {{.name = "ACTION", .help = "What to do", .choices = {"install", "remove"}, .required = true},
                  {.name = "--python", .value = "EXE", .help = "The kernel's interpreter (default: python on PATH)"},
                  {.name = "--name", .value = "NAME", .help = "Jupyter's name for it (default: glowplug)"},
                  {.name = "--display-name", .value = "TEXT", .help = "What the kernel menu shows"},
                  {.name = "--prefix", .value = "FOLDER", .help = "Install into this environment, not for the user"}},
      .run = kernel};
}

}  // namespace glowplug::cli
