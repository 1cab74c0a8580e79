#pragma once

#include <optional>

#include "trace/surroundings.hpp"

// A rule is a pure function from a measured run to a finding, if it has one. diagnosis.cpp lists them.
namespace glowplug::trace {

using Verdict = std::optional<Finding>;
using Rule = Verdict(const Result& result, const Surroundings& around);

// Shorter waits are not worth a reader's time.
constexpr double noticeable_s = 0.25;

// driver.cpp
Rule driver_error, driver_hung, ptx_jit, slow_driver_start, eager_loading, first_call;
// install.cpp
Rule build_lock, slow_filesystem, no_bytecode, compile_cache, heavy_import;
// cudnn_search.cpp
Rule cudnn_search;

// The longest phases of a kind, without those that are too short to mention.
std::vector<Phase> heaviest(const Result& result, Kind kind, std::size_t count);
// "libfoo.so (15.5 s, train.py:12), libbar.so (2.0 s)".
std::string listed(const std::vector<Phase>& phases);
// Whether the run had Python 3.8 or later, which `glowplug run`, `glowplug.start()` and PYTHONPYCACHEPREFIX need.
bool has_recent_python(const Result& result);
std::string command_to_paste(const Result& result);
// Aims `glowplug warm` at the Python environment of the run, or else at its program.
std::string warm_target(const Result& result, const Surroundings& around);
std::string ask_the_doctor(const Result& result);

}  // namespace glowplug::trace
