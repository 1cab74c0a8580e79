#include "warm/cache.hpp"

#include <fmt/format.h>

#include "cli/command.hpp"
#include "report/warm_views.hpp"

namespace glowplug::cli {
namespace {

int cache(const Arguments& arguments) {
  const Environment environment = Environment::current();
  const std::string action = arguments.value("ACTION").value_or("show");
  const std::string file = arguments.value("FILE").value_or("");
  const bool takes_file = action == "export" || action == "import";
  if (takes_file && file.empty())
    throw Error(fmt::format("FILE is missing, as in `glowplug cache {} warm.glowplug`", action));
  if (!takes_file && !file.empty()) throw Error(fmt::format("`glowplug cache {}` takes no file", action));

  const bool wants_json = arguments.has("--json");
  const auto print = [&](const std::string& heading, const warm::Holdings& holdings) {
    fmt::print("{}", wants_json ? holdings_json(holdings) : heading + "\n" + holdings_text(holdings));
  };
  if (action == "show") print("In the cache:", warm::show_cache(environment));
  if (action == "clear") print("Removed:", warm::clear_cache(environment));
  if (action == "export") print(fmt::format("Exported to {}:", printable(file)), warm::export_cache(file, environment));
  if (action == "import") {
    const warm::Imported imported = warm::import_cache(file, environment);
    fmt::print("{}", wants_json ? imported_json(imported) : imported_text(imported));
  }
  return exit_status::ok;
}

}  // namespace

Command cache_command() {
  return {.name = "cache",
          .summary = "Show or clear what was warmed, or take it to other machines",
          .example = "glowplug cache export warm.glowplug",
          .options = {{.name = "ACTION",
                       .help = "What to do (default: show)",
                       .choices = {"show", "export", "import", "clear"}},
                      {.name = "FILE", .help = "For export and import"},
                      {.name = "--json", .help = "Print JSON"}},
          .run = cache};
}

}  // namespace glowplug::cli
