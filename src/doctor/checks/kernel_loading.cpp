#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

constexpr int first_lazy_cuda = 11070;
constexpr int lazy_by_default_cuda = 12020;

Answer eager_loading(const Facts& facts) {
  if (const std::string variable = forces_eager_loading(facts.environment); !variable.empty()) {
    return Finding{.evidence = fmt::format("{}=EAGER makes the driver load all GPU code, used or not.", variable),
                   .fix = fmt::format("export {}=LAZY\n", variable)};
  }
  const int built_with = facts.libraries.cuda_version;
  const int driver = facts.target.cuda_version;
  if (built_with != 0 && built_with < first_lazy_cuda) {
    return Finding{.severity = Severity::note,
                   .evidence = fmt::format("This install is built with CUDA {}, which loads all GPU code at the start. "
                                           "From 11.7 it is loaded as it is needed.",
                                           cuda_text(built_with)),
                   .fix = advice("Install a build made with CUDA 11.7 or later.")};
  }
  if (driver != 0 && driver < first_lazy_cuda) {
    return Finding{.severity = Severity::note,
                   .evidence = fmt::format("Driver {} loads all GPU code at the start.", facts.target.driver),
                   .fix = advice("Install driver 515 or later."),
                   .needs_administrator = true};
  }
  // torch asks for lazy loading by itself.
  if (driver != 0 && driver < lazy_by_default_cuda && !facts.torch && !facts.environment.get("CUDA_MODULE_LOADING")) {
    return Finding{.severity = Severity::note,
                   .evidence = fmt::format("Driver {} loads GPU code lazily only on request.", facts.target.driver),
                   .fix = "export CUDA_MODULE_LOADING=LAZY\n"};
  }
  return {};
}

Answer forced_jit(const Facts& facts) {
  if (const std::string variable = forces_jit(facts.environment); !variable.empty()) {
    return Finding{.severity = Severity::error,
                   .evidence = fmt::format("{} is set, so the driver ignores all machine code. It compiles what has "
                                           "PTX, and fails on the rest.",
                                           variable),
                   .fix = stop_forcing_jit};
  }
  return {};
}

}  // namespace

Checks kernel_loading_checks() {
  return {{"eager-loading", 1, eager_loading}, {"forced-jit", 0, forced_jit}};
}

}  // namespace glowplug::doctor
