#pragma once

#include "probe/trace/log_format.hpp"

// What the hooks tell. recorder.cpp and stall_notice.cpp each define these functions, in a library of their own.
namespace glowplug::probe {

// One thing that a thread does. It lives on that thread's stack from began() to ended().
struct Step {
  Event event;
  const char* name = "";
  const char* detail = nullptr;  // may be set at the end
  const void* owner = nullptr;   // an address in the library that owns the code
  bool is_routine = false;       // may happen millions of times, so it must cost next to nothing
  bool is_void = false;          // set at the end if nothing happened after all
  int status = 0;

  // The observer's own.
  std::uint64_t start_ns = 0;
  Record* record = nullptr;
};

bool is_observing();
void began(Step& step);
void ended(Step& step);
void library_loaded(const char* path);

}  // namespace glowplug::probe
