#pragma once

#include <optional>

#include "probe/trace/log_format.hpp"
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
Rule build_lock, slow_filesystem, no_bytecode, heavy_import;
// compilers.cpp
Rule numba_keeps_nothing, extension_built, compile_cache;
// repetition.cpp
Rule repeated_import, huge_folder;
// cudnn_search.cpp
Rule cudnn_search;
// sightings.cpp, from the table in cures.cpp
Findings known_cures(const Result& result, const Surroundings& around);

// The longest phases of a kind, without those that are too short to mention.
std::vector<Phase> heaviest(const Result& result, Kind kind, std::size_t count);
// "libfoo.so (15.5 s, train.py:12), libbar.so (2.0 s)".
std::string listed(const std::vector<Phase>& phases);
// Whether the run had Python 3.`minor` or later.
bool has_python_since(const Result& result, int minor);
// Whether the run had Python 3.8 or later, which `glowplug run`, `glowplug.start()` and PYTHONPYCACHEPREFIX need.
bool has_recent_python(const Result& result);
// The line that starts the command under `glowplug run`, after the advice; nothing if it is there already.
std::string offer_run(const Result& result, std::string_view purpose);
// Aims `glowplug warm` at the Python environment of the run, or else at its program.
std::string warm_target(const Result& result, const Surroundings& around);
// Nothing if it is the doctor who asks.
std::string ask_the_doctor(const Result& result, const Surroundings& around, std::string_view purpose);
// "is lost with this container" and the like; empty if the next start will find the cache.
std::string how_it_is_lost(const CachePlace& place);
// Points the variable at a folder that lasts.
std::string keep_cache(const Surroundings& around, const std::string& variable, std::string_view name);

}  // namespace glowplug::trace
