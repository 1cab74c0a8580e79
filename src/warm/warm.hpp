#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "host/python_install.hpp"
#include "plan/request.hpp"
#include "profile/profile.hpp"

namespace glowplug::warm {

// Any thread may call it.
using Progress = std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

struct Options {
  Strings paths;                        // files and folders that the user named
  std::optional<PythonInstall> python;  // whose bytecode is wanted
  // What a command loads. Without it, all that `python` could import.
  std::optional<Profile> profile;
  std::optional<Request> request;  // to build a snapshot for
  int jobs = 1;
  Environment environment;
  std::function<Progress(const std::string& stage)> begin_stage;
  std::function<void(const std::string& text)> notify;
  std::function<std::function<void(const std::string& doing)>()> show_activity;
};

struct Problem {
  std::string path;
  std::string what;
};

struct KernelResult {
  std::string why_skipped;  // as when there is no GPU
  std::size_t images = 0;   // of PTX, that these GPUs would compile
  std::size_t files = 0;
  std::size_t loaded = 0;
  bool was_done_before = false;
  int processes = 0;
  double seconds = 0;
  double longest_image_s = 0;
  double all_images_s = 0;
  fs::path cache;
  std::string why_moved;
  // What bare programs must set to use the cache. No value means unset.
  std::map<std::string, std::optional<std::string>> variables;
  std::vector<Problem> problems;
};

struct BytecodeResult {
  std::size_t sources = 0;
  std::size_t current = 0;
  std::size_t beside_sources = 0;
  std::size_t in_cache = 0;
  std::size_t left = 0;  // they do not compile, or there is nowhere to keep the result
};

struct SnapshotResult {
  std::optional<Manifest> manifest;  // nothing if there is no snapshot
  fs::path path;                     // empty if it is held in memory
  double size_mib = 0;
  bool is_new = false;
  std::optional<Reason> why_not_on_disk;
};

struct Result {
  std::optional<SnapshotResult> snapshot;
  std::size_t files_fetched = 0;
  std::optional<BytecodeResult> bytecode;
  KernelResult kernels;
};

// Only one works at a time for each cache, so the ranks of a job share one warm-up. Call it with no threads running.
Result warm(const Options& options);

}  // namespace glowplug::warm
