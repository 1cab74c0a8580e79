#pragma once

namespace glowplug::probe {

// Told of every variable that is read: cuInit, however it is reached, reads CUDA_VISIBLE_DEVICES from libcuda.
void notice_driver_start(const char* variable, const void* caller);

}  // namespace glowplug::probe
