// Saves a process to a file, and turns a new process into the saved one. Needs no privilege.
#pragma once

namespace glowplug::snapshot {

// Of the new process. `words` are the caller's, carried across.
struct Start {
  int count;
  char** arguments;
  char** environment;
  long words[4];
};

struct Failure {
  const char* why = nullptr;
  int error = 0;          // errno, or 0
  const char* path = "";  // the file at fault, if one is; good until the next call

  explicit operator bool() const { return why != nullptr; }
};

struct Outcome {
  enum Kind { saved, resumed, failed } kind;
  const char* why;
  int error;
  Start start;
  const char* path = "";
};

// Call it early in a process that will be saved, from the main thread. It stops malloc from counting on one heap
// that ends at the break, which a resumed process does not inherit.
void prepare_for_saving();

// Uses up an allocator's scattered free blocks of this size. In a resumed process, each that was handed out would cost
// the copy of a page.
void fill_holes(void* (*allocate)(std::size_t), std::size_t bytes);

// Call it from the main thread. `file` is empty, and regular or a memfd; it is not synced.
// Returns `saved` or `failed` in the calling process, and `resumed` in each process that resumes the file. That one is
// like the child of a fork: it has one thread, and fork handlers have run. All its signals are blocked.
Outcome save(int file);

// Call it from a preloaded library's constructor, while there is one thread. It closes `file` and does not return,
// unless it finds that it cannot be done; then the process is as it was. If `why` is "collision", the kernel has put
// something of its own where the saved process lay and would not let it move; another exec will most likely do.
Failure resume(int file, const Start& start);

}  // namespace glowplug::snapshot
