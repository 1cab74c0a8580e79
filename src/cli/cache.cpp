#include "warm/cache.hpp"

#include <fmt/format.h>

#include "cli/command.hpp"
#include "client/run.hpp"
#include "report/warm_views.hpp"

namespace glowplug::cli {
namespace {

warm::Stocks clear_command(const Strings& command, const Environment& environment) {
  const auto asked = request_for(command);
  const auto* request = std::get_if<Request>(&asked);
  if (request == nullptr) throw Error(printable(command.front()) + " is not a Python command that glowplug prepares");
  return warm::clear_command(*request, environment);
}

int cache(const Arguments& arguments) {
  const Environment environment = Environment::current();
  const std::string action = arguments.value("ACTION").value_or("show");
  const std::string file = arguments.value("FILE").value_or("");
  const bool takes_file = action == "export" || action == "import";
  if (takes_file && file.empty())
    throw Error(fmt::format("FILE is missing, as in `glowplug cache {} warm.glowplug`", action));
  if (!takes_file && !file.empty()) throw Error(fmt::format("`glowplug cache {}` takes no file", action));

  if (!arguments.command.empty() && action != "clear") throw Error("only `glowplug cache clear` takes a COMMAND");
  if (arguments.has("--snapshots") && action != "export") throw Error("only `glowplug cache export` takes --snapshots");

  const bool wants_json = arguments.has("--json");
  const auto print = [&](const std::string& heading, const warm::Stocks& stocks) {
    fmt::print("{}", wants_json ? stocks_json(stocks) : heading + "\n" + stocks_text(stocks));
  };
  if (action == "show") print("In the cache:", warm::show_cache(environment));
  if (action == "clear")
    print("Removed:",
          arguments.command.empty() ? warm::clear_cache(environment) : clear_command(arguments.command, environment));
  if (action == "export")
    print(fmt::format("Exported to {}:", printable(file)),
          warm::export_cache(file, arguments.has("--snapshots"), environment));
  if (action == "import") {
    const warm::Imported imported = warm::import_cache(file, environment);
    fmt::print("{}", wants_json ? imported_json(imported) : imported_text(imported));
  }
  return exit_status::ok;
}

}  // namespace

Command cache_command() {
  return {.name = "cache",
          .summary = "Show or clear what was prepared, for all commands or for one, or take it to other machines",
          .example = "glowplug cache export warm.glowplug",
          .options = {{.name = "ACTION",
                       .help = "What to do (default: show)",
                       .choices = {"show", "export", "import", "clear"}},
                      {.name = "FILE", .help = "For export and import"},
                      {.name = "--snapshots", .help = "Export the snapshots too"},
                      {.name = "--json", .help = "Print JSON"}},
          .wrapped = Wrapped::after_dashes,
          .run = cache};
}

}  // namespace glowplug::cli
