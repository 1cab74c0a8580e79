#include "trace/activities.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace glowplug::trace {
namespace {

struct Draft {
  Activity activity;
  const Entry* entry;  // null for a stage, which is named already
};

std::string package_of(const std::string& module) {
  return module.substr(0, module.find('.'));
}

// "cuBLAS" for cublasSgemm_v2, and the name itself for what is not a library's function.
std::string family_of(const std::string& function) {
  static const std::map<std::string, std::string> families{
      {"cublas", "cuBLAS"},     {"cudnn", "cuDNN"},       {"cufft", "cuFFT"},         {"curand", "cuRAND"},
      {"cusolver", "cuSOLVER"}, {"cusparse", "cuSPARSE"}, {"cutensor", "cuTENSOR"},   {"nccl", "NCCL"},
      {"nvrtc", "NVRTC"},       {"nvvm", "NVVM"},         {"nvJitLink", "nvJitLink"}, {"__nvJitLink", "nvJitLink"},
      {"nvml", "NVML"}};
  for (const auto& [prefix, family] : families) {
    if (function.starts_with(prefix)) return family;
  }
  return function.substr(0, function.find("_v"));
}

class Namer {
 public:
  explicit Namer(const Recording& recording) {
    for (const Entry& entry : recording.entries) {
      if (entry.event == Event::import && !entry.detail.empty() && !is_in_standard_library(entry.detail)) {
        installed_.insert(package_of(entry.name));
      }
    }
  }

  [[nodiscard]] std::pair<Kind, std::string> operator()(const Entry& entry, const Activity* parent) const {
    const Kind outer = parent != nullptr ? parent->kind : Kind::program;
    const auto as_parent = [&] { return std::pair(parent->kind, parent->name); };
    // Letting go of the GPU and of modules is part of the exit, and all that a compiler's process does is compiling.
    if (outer == Kind::exit || (outer == Kind::compiler && parent->detail.empty())) return as_parent();
    switch (entry.event) {
      case Event::import: {
        const std::string package = package_of(entry.name);
        const bool is_customisation = package == "sitecustomize" || package == "usercustomize";
        if (outer == Kind::interpreter && is_customisation && entry.status == 0) return {Kind::interpreter, package};
        const bool failed_at_length = entry.status != 0 && entry.end_s - entry.start_s > 0.05;
        const bool is_standard = is_in_standard_library(entry.detail);
        if (!is_standard && (installed_.contains(package) || entry.is_open || failed_at_length)) {
          return {Kind::import, package};
        }
        // A module with no file is built in, or was looked for in vain.
        if (outer == Kind::interpreter || (outer == Kind::import && !is_standard)) return as_parent();
        return {Kind::import, standard_library};
      }
      case Event::bytecode:
        return {Kind::bytecode, outer == Kind::import ? parent->name : ""};
      case Event::library:
        return {Kind::library, outer == Kind::import ? parent->name : file_name_of(entry.name)};
      case Event::lock:
        return {Kind::lock, entry.name};
      case Event::compiler:
        if (entry.name == probe::extension_compiler)
          return {Kind::compiler, entry.name + " " + file_name_of(entry.detail)};
        return {Kind::compiler, family_of(entry.name)};
      case Event::driver_init:
        return {Kind::driver_init, family_of(entry.name)};
      case Event::context:
        return {Kind::context, ""};
      case Event::kernel_load:
        return {Kind::kernel_load, file_name_of(entry.detail)};
      case Event::jit:
        return {Kind::jit, file_name_of(entry.detail)};
      case Event::library_setup:
        return {Kind::library_setup, family_of(entry.name)};
      case Event::gpu_wait:
        return {Kind::gpu_wait, ""};
      default:
        if (outer == Kind::library_setup || outer == Kind::compiler) return as_parent();
        return {Kind::driver, entry.event == Event::runtime ? "CUDA runtime" : family_of(entry.name)};
    }
  }

 private:
  std::set<std::string> installed_;
};

Activity unnamed_activity(const Entry& entry, const Lifetime& lifetime) {
  // A step that never ended was cut short by an exec or by the end of its process.
  const auto next_exec = std::ranges::upper_bound(lifetime.execs, entry.start_s);
  const double limit_s = next_exec != lifetime.execs.end() ? *next_exec : lifetime.end_s;
  const bool is_named_by_file = entry.event == Event::bytecode || entry.event == Event::library;
  return {.detail = entry.name,
          .where = entry.where,
          .pid = entry.pid,
          .thread = entry.thread,
          .start_s = entry.start_s,
          .seconds = std::max(0.0, (entry.is_open ? limit_s : entry.end_s) - entry.start_s),
          .file = is_named_by_file ? entry.name : entry.detail};
}

}  // namespace

std::vector<Activity> activities_in(const Recording& recording, const std::map<int, Lifetime>& lifetimes) {
  std::vector<Draft> drafts;
  drafts.reserve(recording.entries.size());
  for (const auto& [pid, lifetime] : lifetimes) {
    for (const Activity& stage : lifetime.stages) drafts.push_back({stage, nullptr});
  }
  for (const Entry& entry : recording.entries) {
    const auto lifetime = lifetimes.find(entry.pid);
    if (is_mark(entry.event) || lifetime == lifetimes.end()) continue;
    drafts.push_back({unnamed_activity(entry, lifetime->second), &entry});
  }
  std::ranges::stable_sort(drafts, {}, [](const Draft& draft) {
    return std::tuple(draft.activity.pid, draft.activity.thread, draft.activity.start_s, -draft.activity.seconds);
  });

  const Namer name(recording);
  std::vector<Activity> activities;
  activities.reserve(drafts.size());
  std::vector<const Activity*> enclosing;
  for (auto& [activity, entry] : drafts) {
    while (!enclosing.empty() &&
           (enclosing.back()->pid != activity.pid || enclosing.back()->thread != activity.thread ||
            enclosing.back()->end_s() <= activity.start_s)) {
      enclosing.pop_back();
    }
    const Activity* parent = enclosing.empty() ? nullptr : enclosing.back();
    if (entry != nullptr) std::tie(activity.kind, activity.name) = name(*entry, parent);
    if (parent != nullptr) {
      activity.seconds = std::min(activity.seconds, parent->end_s() - activity.start_s);
      const bool is_same_package = activity.kind == Kind::import && activity.name == parent->name;
      const bool has_better_line = activity.where.empty() || activity.where.starts_with("after ") || is_same_package;
      if (has_better_line && !parent->where.empty()) activity.where = parent->where;
    }
    if (activity.kind == Kind::exit || activity.kind == Kind::interpreter) activity.where.clear();
    activity.depth = static_cast<int>(enclosing.size());
    enclosing.push_back(&activities.emplace_back(std::move(activity)));
  }
  return activities;
}

bool is_in_standard_library(std::string_view file) {
  if (contains(file, "-packages/")) return false;
  return std::ranges::any_of(std::array{"/lib/python2.", "/lib/python3.", "/lib64/python2.", "/lib64/python3."},
                             [&](const char* folder) { return contains(file, folder); });
}

}  // namespace glowplug::trace
