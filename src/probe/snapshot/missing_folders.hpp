// The loader never looks again in a folder of a search path that it once found missing. But a folder that was missing
// where a snapshot was built, such as the GPU driver's in a container build, may be there when it runs.
#pragma once

namespace glowplug::snapshot {

// Does nothing if the loader's records are not as expected. It cannot bring back a library's own search path that the
// loader dropped because all of its folders were missing.
void forget_missing_folders();

}  // namespace glowplug::snapshot
