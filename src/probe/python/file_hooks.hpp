#pragma once

namespace glowplug::probe {

// A file can be mapped for writing only if it was opened for reading and writing.
bool may_have_mapped_for_writing();

}  // namespace glowplug::probe
