#include <fmt/format.h>

#include "cli/command.hpp"
#include "host/enabling.hpp"

namespace glowplug::cli {

Command enable_command() {
  return {.name = "enable",
          .summary = "Make an environment's python go through glowplug, whoever starts it",
          .example = "glowplug enable --python .venv/bin/python",
          .options = {{"--python", "EXE", "The environment's interpreter (default: python on PATH)"}},
          .run = [](const Arguments& arguments) {
            const PythonInstall python = python_to_enable(arguments.value("--python"), Environment::current());
            const fs::path file = enable(python);
            fmt::print(
                "Wrote {}, and changed nothing else.\n{} now goes through glowplug. To undo that:\n"
                "  glowplug disable --python {}\n",
                printable(file.native()), printable(python.executable.native()),
                printable(shell_quote(python.executable.native())));
            return exit_status::ok;
          }};
}

}  // namespace glowplug::cli
