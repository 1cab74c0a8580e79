#pragma once

#include "trace/result.hpp"

namespace glowplug {

std::string trace_json(const trace::Result& result);
// In the Trace Event format, which ui.perfetto.dev opens.
std::string trace_perfetto(const trace::Result& result);
// One page that fetches nothing.
std::string trace_html(const trace::Result& result);

}  // namespace glowplug
