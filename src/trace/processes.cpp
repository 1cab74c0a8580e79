#include "trace/processes.hpp"

#include <algorithm>
#include <optional>
#include <set>

namespace glowplug::trace {
namespace {

// One program within a process, from exec to exec.
struct Image {
  double start_s = 0;
  std::string file;
  std::string where;
  bool is_fork = false;
  std::optional<double> probe_s;
  std::optional<double> main_s;
  std::optional<double> python_ready_s;
  std::optional<double> exit_s;
  std::optional<std::string> python_version;
};

void apply(const Entry& mark, std::vector<Image>& images) {
  const bool has_no_exec_mark = mark.event == Event::probe_started &&
                                (images.empty() || images.back().is_fork || images.back().probe_s.has_value());
  if (images.empty() || mark.event == Event::exec || has_no_exec_mark) {
    images.push_back(
        {.start_s = mark.start_s, .file = mark.name, .where = mark.where, .is_fork = mark.event == Event::forked});
  }
  Image& image = images.back();
  if (mark.event == Event::probe_started) image.probe_s = mark.start_s;
  if (mark.event == Event::main_began) image.main_s = mark.start_s;
  if (mark.event == Event::python_began) image.python_version = mark.name.substr(0, mark.name.find(' '));
  if (mark.event == Event::python_ready && !image.python_ready_s) image.python_ready_s = mark.start_s;
  if (mark.event == Event::exit_began && !image.exit_s) image.exit_s = mark.start_s;
}

std::vector<Activity> stages_of(const Image& image, int pid, double end_s) {
  std::vector<Activity> stages;
  const auto add = [&](Kind kind, const std::string& name, double from_s, double to_s) {
    stages.push_back({.kind = kind,
                      .name = name,
                      .where = kind == Kind::compiler ? image.where : "",
                      .pid = pid,
                      .thread = pid,
                      .start_s = std::min(from_s, end_s),
                      .seconds = std::max(0.0, std::min(to_s, end_s) - from_s),
                      .file = kind == Kind::exit ? "" : image.file});
  };
  const std::string name = file_name_of(image.file);
  if (is_compiler(name)) {
    add(Kind::compiler, name, image.start_s, end_s);
    return stages;
  }
  if (image.python_version) {
    add(Kind::interpreter, "Python " + *image.python_version, image.start_s,
        image.python_ready_s.value_or(image.exit_s.value_or(end_s)));
  } else if (image.probe_s) {
    add(Kind::library, name, image.start_s, image.main_s.value_or(*image.probe_s));
  }
  if (image.exit_s) add(Kind::exit, "", *image.exit_s, end_s);
  return stages;
}

}  // namespace

std::map<int, Lifetime> lifetimes_in(const Recording& recording) {
  std::vector<const Entry*> marks;
  for (const Entry& entry : recording.entries) {
    const bool is_failed_exec = entry.event == Event::exec && entry.status < 0;
    if (is_mark(entry.event) && !is_remark(entry.event) && !is_failed_exec) marks.push_back(&entry);
  }
  std::ranges::stable_sort(marks, {}, &Entry::start_s);
  std::map<int, std::vector<Image>> images{{recording.root, {{.file = recording.program}}}};
  std::map<int, Lifetime> lifetimes;
  for (const Entry* mark : marks) {
    apply(*mark, images[mark->pid]);
    int& parent = lifetimes[mark->pid].parent;
    if (parent == 0 && mark->event <= Event::probe_started && mark->pid != recording.root) parent = mark->status;
  }
  for (const auto& [pid, programs] : images) {
    Lifetime& lifetime = lifetimes[pid];
    const auto end = recording.process_ends.find(pid);
    const bool has_ended = end != recording.process_ends.end() && pid != recording.root;
    lifetime.start_s = programs.front().start_s;
    lifetime.end_s = has_ended ? std::clamp(end->second, lifetime.start_s, recording.end_s) : recording.end_s;
    lifetime.name = programs.back().is_fork ? "fork" : file_name_of(programs.back().file);
    for (std::size_t index = 0; index < programs.size(); ++index) {
      const double end_s = index + 1 < programs.size() ? programs[index + 1].start_s : lifetime.end_s;
      if (index > 0) lifetime.execs.push_back(programs[index].start_s);
      for (Activity& stage : stages_of(programs[index], pid, end_s)) lifetime.stages.push_back(std::move(stage));
    }
  }
  // A fork runs what its parent ran. Marks are in order of time, so parents come first.
  for (const Entry* mark : marks) {
    const Image& image = images.at(mark->pid).back();
    Lifetime& lifetime = lifetimes.at(mark->pid);
    const auto parent = lifetimes.find(lifetime.parent);
    lifetime.is_python =
        image.is_fork ? parent != lifetimes.end() && parent->second.is_python : image.python_version.has_value();
  }
  return lifetimes;
}

bool is_compiler(std::string_view program) {
  static const std::set<std::string> names{"nvcc", "ptxas", "cicc",     "nvlink", "fatbinary", "cudafe++", "cc",
                                           "c++",  "gcc",   "g++",      "cc1",    "cc1plus",   "clang",    "clang++",
                                           "icx",  "icpx",  "gfortran", "ninja",  "hipcc"};
  Strings parts = split(program, '-');
  if (parts.size() > 1 && parts.back().find_first_not_of("0123456789.") == std::string::npos) parts.pop_back();
  const bool has_target_prefix = parts.size() > 2 && contains(program, "linux");
  return (parts.size() == 1 || has_target_prefix) && names.contains(parts.back());
}

std::string file_name_of(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

}  // namespace glowplug::trace
