#pragma once

#include "trace/recording.hpp"
#include "trace/result.hpp"

namespace glowplug::trace {

struct Lifetime {
  int parent = 0;
  double start_s = 0;
  double end_s = 0;
  std::string name;
  bool is_python = false;  // its last program
  std::vector<double> execs;
  // Its start-up and exit, for each program that it ran. A compiler has one stage, from start to end.
  std::vector<Activity> stages;
};

// By process id, from the recording's marks.
std::map<int, Lifetime> lifetimes_in(const Recording& recording);

// By its file name: nvcc, x86_64-linux-gnu-g++-12 and the like.
bool is_compiler(std::string_view program);

std::string file_name_of(std::string_view path);

}  // namespace glowplug::trace
