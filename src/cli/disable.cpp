#include <fmt/format.h>

#include "cli/command.hpp"
#include "host/enabling.hpp"

namespace glowplug::cli {

Command disable_command() {
  return {.name = "disable",
          .summary = "Undo enable, and leave the environment as it was",
          .example = "glowplug disable --python .venv/bin/python",
          .options = {{"--python", "EXE", "The environment's interpreter (default: python on PATH)"}},
          .run = [](const Arguments& arguments) {
            const PythonInstall python = python_to_enable(arguments.value("--python"), Environment::current());
            if (const auto file = disable(python)) {
              fmt::print("Removed {}.\n", printable(file->native()));
            } else {
              fmt::print("{} was not enabled, so nothing has changed.\n", printable(python.executable.native()));
            }
            return exit_status::ok;
          }};
}

}  // namespace glowplug::cli
