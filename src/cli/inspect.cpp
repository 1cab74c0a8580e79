#include "inspect/inspect.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "cli/command.hpp"
#include "report/inspect.hpp"
#include "report/progress_bar.hpp"

namespace glowplug::cli {
namespace {

inspect::Result inspect_with_progress(const Arguments& arguments) {
  inspect::Request request{.paths = arguments.values("PATH"),
                           .gpus = arguments.values("--gpu"),
                           .driver = arguments.value("--driver"),
                           .self_contained = arguments.has("--self-contained")};
  if (const auto required = arguments.value("--require")) {
    request.requirement = *required == "native" ? inspect::Requirement::native : inspect::Requirement::runs;
  }
  ProgressBar bar("Reading");
  return inspect::inspect(request, [&](std::uint64_t done, std::uint64_t total) { bar.show(done, total); });
}

int run_inspect(const Arguments& arguments) {
  const inspect::Result result = inspect_with_progress(arguments);
  const bool has_nothing_to_say = result.files.empty() && !result.unreadable.empty();
  std::string report;
  if (arguments.has("--json")) {
    report = inspect_json(result);
  } else if (!has_nothing_to_say) {
    report = inspect_text(result, Terminal::of(STDOUT_FILENO));
  }
  if (!write_all(STDOUT_FILENO, report)) throw errno_error("cannot write the report");
  for (const auto& [path, cause] : result.unreadable) {
    write_all(STDERR_FILENO, fmt::format("glowplug: {}: {}\n", printable(path), printable(cause)));
  }
  return inspect::exit_status_of(result);
}

}  // namespace

Command inspect_command() {
  return {
      .name = "inspect",
      .summary = "Say whether a build will start at once, stall or fail on a GPU",
      .example = "glowplug inspect dist/x.whl --gpu P100 --driver 390.46 --self-contained",
      .options = {{.name = "PATH",
                   .help = "Libraries, programs, objects, .a, .fatbin, .cubin, .ptx, packages, archives, folders, or "
                           "an installed package such as torch",
                   .repeats = true,
                   .required = true},
                  {.name = "--gpu",
                   .value = "G,...",
                   .help = "Such as sm_86, 8.6 or A40. Default: this machine's, or else every generation",
                   .repeats = true},
                  {.name = "--driver",
                   .value = "V",
                   .help = "Such as 550.54.14, or its CUDA version. Default: this machine's, or with --gpu the newest"},
                  {.name = "--require",
                   .value = "LEVEL",
                   .help = "Exit with 1 unless every GPU has native code, or at least runs",
                   .choices = {"native", "runs"}},
                  {.name = "--self-contained", .help = "List the libraries that an offline target would lack"},
                  {.name = "--json", .help = "Print JSON"}},
      .run = run_inspect};
}

}  // namespace glowplug::cli
