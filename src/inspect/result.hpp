#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "binary/verdict.hpp"

namespace glowplug::inspect {

enum class Requirement { none, runs, native };

struct Machine {
  Target target;
  std::string gpu_name;  // as the user or the driver gave it; empty if that was only the capability
};

struct ImageCount {
  ImageKind kind = ImageKind::cubin;
  Arch arch;
  Placement placement = Placement::registered;
  std::size_t count = 0;
};

struct FileResult {
  std::string path;  // "x.whl!/pkg/lib.so" within an archive
  std::vector<ImageCount> images;
  Version toolkit;
  std::vector<Judgement> judgements;  // one for each machine
  bool is_optional = false;           // its verdict does not count towards the whole
};

struct Unreadable {
  std::string path;
  std::string cause;
};

// How to build for the GPUs that were asked about.
struct Rebuild {
  Strings advice;  // sentences: the toolkit or driver that is needed first
  std::string torch_cuda_arch_list;
  std::string cmake_cuda_architectures;
  std::string gencode;
};

struct NeededLibrary {
  std::string name;
  Strings needed_by;
  std::string supplied_by;  // the declared dependency that brings it, if one does
  std::string found_at;     // a copy among the inputs that no RPATH leads to, or one on this machine
  bool is_among_inputs = false;
};

struct SelfContainment {
  std::vector<NeededLibrary> missing;
  std::vector<NeededLibrary> declared;
  std::string least_glibc;    // "2.28"; these three are empty if nothing needs them
  std::string least_glibcxx;  // "3.4.22"
  std::string least_driver;
  Strings commands;  // lines for a shell; advice starts with "# "
};

struct Result {
  std::vector<Machine> machines;
  bool is_matrix = false;         // no GPU was named or found, so there is a machine for each generation
  std::vector<Verdict> verdicts;  // one for each machine
  std::vector<FileResult> files;
  std::vector<Unreadable> unreadable;
  Strings notes;  // sentences on what the verdicts rest on
  std::optional<Rebuild> rebuild;
  std::optional<SelfContainment> self_containment;
  Requirement requirement = Requirement::none;
  Strings unmet;  // the GPUs that fall short of it
};

}  // namespace glowplug::inspect
