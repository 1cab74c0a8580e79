#pragma once

#include <map>
#include <string>
#include <vector>

#include "probe/trace/log_format.hpp"

// What was seen of a run, before any of it is judged. Times are in seconds since the command was started.
namespace glowplug::trace {

using probe::Event;

// A record of the probe's; log_format.hpp says what its fields mean for each event.
struct Entry {
  Event event = Event::main_began;
  int pid = 0;
  int thread = 0;
  double start_s = 0;
  double end_s = 0;
  std::string name;
  std::string detail;
  std::string where;
  int status = 0;
  bool is_open = false;  // it never ended, and end_s is that of the recording
};

enum class Reason { other, disk, driver };

// A time during which a thread was asleep.
struct Sleep {
  int pid = 0;
  int thread = 0;
  double start_s = 0;
  double end_s = 0;
  Reason reason = Reason::other;
  std::string file;  // unknown for a page fault
};

struct Recording {
  int root = 0;
  std::string program;
  double end_s = 0;
  std::vector<Entry> entries;
  std::vector<Sleep> sleeps;
  std::map<int, double> process_ends;
};

}  // namespace glowplug::trace
