#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/finding.hpp"
#include "base/text.hpp"
#include "trace/wait.hpp"

namespace glowplug::trace {

enum class Kind {
  interpreter,    // from exec until the program's first line or main()
  import,         // named by package
  bytecode,       // compiling .py files, named by package
  library,        // the dynamic loader, named by library
  disk,           // asleep on a file, named by what was being done
  driver_init,    // cuInit and NVML's start
  context,        // creating a CUDA context
  kernel_load,    // named by the library that owns the code
  jit,            // the driver compiling PTX, named likewise
  library_setup,  // cuBLAS, cuDNN and their kin
  compiler,       // NVRTC, nvcc, ptxas, Triton, XLA, a C++ compiler
  driver,         // other calls into the driver
  gpu_wait,       // waiting for the GPU to finish the program's own work
  lock,           // waiting for an extension's build lock
  listing,        // reading a large folder, named by its path
  wait,           // asleep on anything else, named by that
  program,        // named by the innermost library function
  exit,
};

// All the time of one kind and name; for waits and the program, of one line too.
struct Phase {
  Kind kind = Kind::program;
  std::string name;
  double seconds = 0;
  double start_s = 0;    // of its first stretch
  std::string where;     // the user's line behind most of it, such as "train.py:12"; may be empty
  std::string file;      // likewise, the module or library; for JIT, the path of the code's owner
  std::string function;  // for waits and the program, the library's function
  Wait wait;
};

// The time of a phase that one process spent in one place.
struct Sighting {
  std::size_t phase = 0;
  int pid = 0;
  PlaceRef place;
  PlaceRef waiter;      // where the main thread or the parent was waiting for it
  std::string package;  // that was being imported
  double start_s = 0;   // of its first stretch
  double seconds = 0;
};

// One uninterrupted stretch of a phase. Together they cover the run exactly once.
struct Stretch {
  double start_s = 0;
  double seconds = 0;
  std::size_t phase = 0;  // an index into Result::phases
};

// Something that one thread did, for the timeline. Those of one thread nest.
struct Activity {
  Kind kind = Kind::program;
  std::string name;    // as in Phase
  std::string detail;  // the module or the call
  std::string where;
  int pid = 0;
  int thread = 0;
  double start_s = 0;
  double seconds = 0;
  int depth = 0;
  std::string file;  // the module's, or the library that was loaded or that owns the code

  [[nodiscard]] double end_s() const { return start_s + seconds; }
};

struct Process {
  int pid = 0;
  std::string name;
};

struct PackageImport {
  std::string package;  // "torch"
  std::string file;     // its __init__.py, or the module's own file; empty if it is built in
  double seconds = 0;   // its own modules, with their bytecode, libraries and disk waits
  int modules = 0;
  int compiled_modules = 0;  // those that had no usable .pyc
  std::string where;         // the user's line that first led to it
  int processes = 0;         // that imported it
};

struct SlowFile {
  std::string path;  // empty for pages of mapped files that are not known
  double seconds = 0;
  double page_fault_s = 0;  // the part in which it was read through a mapping
};

struct LargeFolder {
  int entries = 0;
  int listings = 0;
};

// A call of which the probe notes only that it happened.
struct MarkedCall {
  std::string name;
  int pid = 0;
  double time_s = 0;
};

// How the time in which the driver started was spent.
struct DriverStart {
  double running_s = 0;
  double other_sleep_s = 0;
  std::map<std::string, double> sleep_by_device;  // "/dev/nvidia0"
};

// A driver call that failed.
struct DriverError {
  std::string call;
  int code = 0;
  std::string library;  // the path of the library that made the call or owns the code
};

struct Result {
  Strings command;
  double wall_s = 0;
  int wait_status = 0;
  bool is_still_running = false;  // only ever in what Options::on_result gets
  bool interrupted = false;       // the trace ended before the program had finished by itself
  std::string unfinished;         // what the program was doing then
  double interrupted_at_s = 0;
  std::vector<Phase> phases;           // in order of first appearance; they add up to wall_s
  Findings findings;                   // errors first, then by seconds
  Strings libraries;                   // the path of every shared library that was loaded
  std::vector<PackageImport> imports;  // slowest first
  std::string python;                  // the first Python interpreter that ran, if any
  std::vector<SlowFile> slow_files;    // what the waits for the disk were for, slowest first
  DriverStart driver_start;
  std::vector<DriverError> driver_errors;
  Strings limits;  // what could not be observed in this run, as sentences
  std::vector<Stretch> stretches;
  std::vector<Activity> activities;
  std::vector<Process> processes;
  std::vector<Sighting> sightings;
  std::vector<MarkedCall> marked_calls;
  std::map<std::string, LargeFolder> large_folders;
  // Parts of names that a public report must not show, such as a child's arguments, and what stands for each.
  std::map<std::string, std::string> private_texts;

  [[nodiscard]] double seconds_of(Kind kind) const {
    double total = 0;
    for (const Phase& phase : phases) total += phase.kind == kind ? phase.seconds : 0;
    return total;
  }
};

}  // namespace glowplug::trace
