#pragma once

#include <vector>

namespace glowplug {

// For a child that may outlive its parent: points the standard streams at /dev/null and closes all else but `kept`,
// so that it holds no pipe or connection open.
void release_inherited_descriptors(std::vector<int> kept);

}  // namespace glowplug
