#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/finding.hpp"
#include "host/cuda_start.hpp"
#include "host/gpus.hpp"
#include "host/jit_cache.hpp"
#include "host/python_install.hpp"

// Everything that the checks may know. gather/ fills it in, and nothing else touches the machine.
// CUDA versions are written as the driver has them: 12040 for 12.4, and 0 for unknown.
namespace glowplug::doctor {

// The entries of a variable such as LD_LIBRARY_PATH through which something was found.
struct Override {
  std::string variable;
  Strings entries;
  bool is_whole_value = false;
};

// The GPUs and the driver to answer for: this machine's, or those of --gpu and --driver.
struct Machine {
  struct Gpu {
    std::string name;
    int capability = 0;
  };
  std::vector<Gpu> gpus;  // one of each capability
  std::string driver;
  int cuda_version = 0;
  bool runs_toolkit = true;  // whether the driver starts programs built with LibraryFacts::cuda_version
  std::string driver_caveat;
};

struct DriverFacts {
  GpuSurvey survey;
  CudaStart start;                           // counts as timed out, untried, if NVML hung
  std::optional<double> held_seconds;        // cuInit while another process keeps the driver open
  std::optional<double> single_gpu_seconds;  // awake_seconds() with one GPU visible

  [[nodiscard]] bool is_persistent() const { return std::ranges::all_of(survey.gpus, &Gpu::persistent); }
  // What cuInit takes once the GPUs are awake.
  [[nodiscard]] double awake_seconds() const {
    return is_persistent() ? start.seconds : held_seconds.value_or(start.seconds);
  }
};

struct KernelFacts {
  struct PciGpu {
    std::string address;
    std::string driver;  // the kernel module that is bound to it
    bool responds = true;
    std::string iommu;  // "DMA", "DMA-FQ" or "identity"; empty if there is no IOMMU
  };
  std::string release;
  std::string module_version;  // empty if the nvidia module is not loaded
  bool has_uvm_module = false;
  bool can_open_uvm = false;
  std::vector<PciGpu> pci_gpus;
  int nvswitches = 0;
  bool encrypts_memory = false;
  std::vector<int> xids;  // in the kernel's log, if this user may read it
  bool runs_fabric_manager = false;
  bool runs_mps = false;
  fs::path mps_control;  // the daemon's socket, if it exists
  bool mps_is_foreign = false;

  // There the driver is Windows's, and Linux has no NVIDIA module.
  [[nodiscard]] bool is_wsl() const { return contains(lowercase(release), "microsoft"); }
};

struct Limits {
  std::uint64_t open_files = 0;
  int cores = 0;
  std::optional<double> cpu_quota;  // in cores
  bool in_container = false;
};

// One install of a package.
struct Copy {
  enum class Origin { environment, other_environment, user_site, python_path, script_folder, linked };
  fs::path path;  // the package's folder, or a module's file
  std::string version;
  Origin origin = Origin::environment;
  Override through;  // for python_path
};

// What an installer believes: a dist-info or egg-info folder, or conda's record.
struct Record {
  fs::path path;
  std::string name;
  std::string version;
};

struct Pin {
  std::string name;  // "nvidia-cudnn-cu13"
  std::string wanted;
  std::string installed;
};

struct Package {
  std::string name;
  Copy imported;
  std::vector<Copy> hidden;
  std::vector<Record> records;  // beside the imported copy
  std::optional<Record> conda_record;
};

struct TorchBuild {
  int cuda_version = 0;
  bool is_cpu_only = false;
  std::vector<Pin> pins;  // NVIDIA's wheels that it asks for by version
};

struct Bytecode {
  std::string name;  // a package, or "the standard library"
  fs::path folder;
  bool is_current = false;
  bool is_stale = false;  // it exists, and does not match the source
  bool can_write = false;
};

// Medians over a random sample of an install's files.
struct ReadTimes {
  fs::path folder;
  std::optional<std::string> remote;
  int files = 0;
  double first_ms = 0;  // to open a file and read its start
  double again_ms = 0;
  double block_ms = 0;  // to read a block from within a large library
};

struct ChosenLibrary {
  std::string name;  // as it is asked for
  fs::path path;     // empty if it is not found
  fs::path real;     // with links resolved
  std::string needed_by;
  std::optional<Override> through;
  fs::path displaced;  // the install's own, different, copy
};

// A file with GPU code.
struct CodeFile {
  enum class Role {
    essential,  // the program or the framework, and what they load
    extension,  // installed beside them, and perhaps never loaded
  };
  enum class Fit { native, jit, no_image, wrong_driver };
  fs::path path;
  Role role = Role::essential;
  std::string distribution;  // as pip names it, if pip installed it
  std::string built_for;     // "sm_50, sm_60 and PTX for sm_60"
  std::uint64_t ptx_bytes = 0;
  std::string driver_fault;  // for wrong_driver, a clause: "its PTX has ISA 9.0, ... (error 222)"
  std::vector<Fit> fits;     // one for each of Machine::gpus
  bool is_warmed = false;    // the driver's cache holds whatever PTX it needs here
};

struct LibraryFacts {
  ChosenLibrary libcuda;
  std::vector<ChosenLibrary> cuda;  // NVIDIA's libraries that would load
  std::vector<ChosenLibrary> missing;
  std::vector<CodeFile> code;
  int cuda_version = 0;    // that the program was built with
  std::string incomplete;  // why not every file was read
};

struct CompilerCache {
  std::string owner;     // "Triton"
  std::string variable;  // that moves it
  CachePlace place;
  bool is_link = false;
  std::string switched_off_by;  // a variable
};

struct BuildLock {
  fs::path path;
  double idle_seconds = 0;  // since anything in its folder changed
  bool is_held = false;     // by a process that can be seen from here
  bool is_remote = false;
};

struct SnapshotFacts {
  fs::path folder;
  std::size_t count = 0;
  double mib = 0;
};

// What a run of COMMAND showed.
struct TracedRun {
  Findings findings;
  Strings libraries;
  double wall_seconds = 0;
  int exit_status = 0;
  bool was_cut_short = false;
  bool started_cuda = false;
  std::string python;  // the first interpreter that ran, if any
  double jit_seconds = 0;
  Strings limits;
  Strings packages;           // that it imported
  Strings compilers;          // the names of their phases
  std::string longest_parts;  // where its time went, in a sentence
  std::map<std::string, std::string> private_texts;
};

// A run of `glowplug COMMAND`. The trace's probe would have kept it from being prepared, so it had none.
struct PreparedRun {
  Findings findings;  // why it was not faster
  std::string level;
  std::string served_by;
  double wall_seconds = 0;
  int exit_status = 0;
  bool was_cut_short = false;
};

struct Facts {
  Environment environment;
  std::string user;
  Machine target;
  std::optional<DriverFacts> driver;  // absent when --gpu asks about another machine
  KernelFacts kernel;
  Limits limits;

  std::optional<PythonInstall> python;
  std::string enabling;  // whether `glowplug enable` is on for it
  bool in_conda_environment = false;
  std::vector<Package> packages;  // those that use a GPU, the main one first
  std::optional<TorchBuild> torch;
  std::vector<Bytecode> bytecode;
  std::optional<ReadTimes> read_times;
  LibraryFacts libraries;

  JitCache jit_cache;
  std::uint64_t jit_cache_bytes = 0;
  std::vector<CompilerCache> compiler_caches;
  CachePlace spare_place;  // the best folder to which a cache could be moved
  std::vector<BuildLock> build_locks;
  SnapshotFacts snapshots;

  std::optional<TracedRun> run;
  std::optional<PreparedRun> prepared_run;
};

}  // namespace glowplug::doctor
