#pragma once

#include <map>
#include <string>
#include <vector>

#include "probe/trace/log_format.hpp"
#include "trace/wait.hpp"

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
  std::string file;  // may be unknown for a page fault
  bool is_page_fault = false;
  Wait wait;  // for Reason::other
  PlaceRef place;
  std::string command;     // of its process, if that is a child
  double last_seen_s = 0;  // when the last round of looks that saw it began
};

// Stands for all of a process's threads but the main one.
constexpr int other_threads = -1;

// A time during which a thread was awake in one place.
struct Work {
  int pid = 0;
  int thread = 0;
  double start_s = 0;
  double end_s = 0;
  PlaceRef place;
  std::string folder;  // a large one that it was listing
};

struct Recording {
  int root = 0;
  std::string program;
  double end_s = 0;
  std::vector<Entry> entries;
  std::vector<Sleep> sleeps;
  std::map<int, double> process_ends;
  std::vector<Work> work;
  std::map<std::string, std::string> private_texts;  // as in Result
};

}  // namespace glowplug::trace
