#include "warm/compilers.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <list>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "host/cuda_start.hpp"

namespace glowplug::warm {
namespace {

// Beside the driver's own codes.
constexpr int no_such_function = -1;
constexpr int unreadable = -2;

// For a child only: libcuda cannot be unloaded.
template <typename... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : no_such_function;
}

void become_drivers_client(int kept, const Environment& environment) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  release_inherited_descriptors({kept});
  ::clearenv();
  for (const auto& name : environment.names()) ::setenv(name.c_str(), environment.text(name).c_str(), 0);
}

struct Answer {
  int error = 0;
  double seconds = 0;
  std::uint64_t free_bytes = 0;  // of the GPU, once a context was made; 0 without one
};

int make_context(int ordinal) {
  int device = 0;
  void* context = nullptr;
  int error = call_driver("cuDeviceGet", &device, ordinal);
  if (error == 0) error = call_driver("cuDevicePrimaryCtxRetain", &context, device);
  return error == 0 ? call_driver("cuCtxSetCurrent", context) : error;
}

int load_as_module(const char* image) {
  void* module = nullptr;
  const int error = call_driver("cuModuleLoadData", &module, image);
  if (error == 0) call_driver("cuModuleUnload", module);
  return error;
}

int load_as_library(const char* image) {
  void* library = nullptr;
  void* const no_options = nullptr;
  int error = call_driver("cuLibraryLoadData", &library, image, no_options, no_options, 0U, no_options, no_options, 0U);
  if (error != 0) return error;
  unsigned kernels = 0;
  error = call_driver("cuLibraryGetKernelCount", &kernels, library);  // in case the driver has put the work off
  call_driver("cuLibraryUnload", library);
  return error;
}

int load(const Job& job, bool has_context) {
  std::string image;  // ends with a zero, as PTX must
  try {
    image = FileSource(job.path).read(job.extent, "GPU code").text();
  } catch (const Error&) {
    return unreadable;
  }
  return has_context ? load_as_module(image.c_str()) : load_as_library(image.c_str());
}

// Answers once when it is ready, and then once for each job whose number it is sent.
int serve(int channel, const std::vector<Job>& jobs, const Device& device) {
  Answer answer{.error = call_driver("cuInit", 0U)};
  const bool has_context = answer.error == 0 && device.needs_context;
  if (has_context) answer.error = make_context(device.ordinal);
  std::uint64_t total_bytes = 0;
  if (has_context) call_driver("cuMemGetInfo_v2", &answer.free_bytes, &total_bytes);
  std::size_t index = 0;
  while (::send(channel, &answer, sizeof answer, MSG_NOSIGNAL) > 0 && ::recv(channel, &index, sizeof index, 0) > 0) {
    const Instant began = now();
    answer.error = load(jobs[index], has_context);
    answer.seconds = (now() - began).count();
  }
  return 0;
}

std::string failure_text(int error) {
  if (error == 0) return "";
  if (error == unreadable) return "it could not be read";
  return fmt::format("the driver gave error {}{}", error, error == 218 ? " (invalid PTX)" : "");
}

struct Compiler {
  pid_t process = 0;
  Fd channel;
  Job* job = nullptr;  // none while it starts
  Instant must_start_by = now() + longest_driver_start;
};

class Pool {
 public:
  Pool(std::vector<Job>& jobs, const Device& device, int most, const Environment& environment)
      : jobs_(jobs), device_(device), most_(most), environment_(environment) {}

  int run(const Progress& progress) {
    std::uint64_t total = 0;
    for (const Job& job : jobs_) total += job.ptx_bytes;
    while (next_ < jobs_.size() || std::ranges::any_of(compilers_, &Compiler::job)) {
      hire();
      if (compilers_.empty())
        throw Error(why_no_context_ + ". `glowplug doctor` looks for the cause.", exit_status::finding);
      listen();
      progress(done_bytes_, total);
    }
    while (!compilers_.empty()) dismiss(compilers_.front(), true);
    for (const pid_t process : leaving_) reap(process);
    return took_part_;
  }

 private:
  void hire() {
    // The driver makes contexts largely one after another, and a crowd would only delay the longest jobs.
    const std::size_t most_starting = took_part_ == 0 ? 1 : device_.needs_context ? 4 : most_;
    const std::size_t busy =
        std::ranges::count_if(compilers_, [](const Compiler& each) { return each.job != nullptr; });
    while (compilers_.size() < std::min<std::size_t>(most_, busy + std::min(most_starting, jobs_.size() - next_))) {
      std::array<int, 2> ends{};
      if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
        throw errno_error("cannot make a socket");
      Fd ours(ends[0]);
      const Fd theirs(ends[1]);
      const pid_t process = fork_child([&] {
        become_drivers_client(theirs.get(), environment_);
        return serve(theirs.get(), jobs_, device_);
      });
      compilers_.push_back({.process = process, .channel = std::move(ours)});
    }
  }

  void listen() {
    std::vector<pollfd> watched;
    for (const Compiler& each : compilers_) watched.push_back({.fd = each.channel.get(), .events = POLLIN});
    ::poll(watched.data(), watched.size(), 200);
    auto place = compilers_.begin();
    for (const pollfd& event : watched) {
      Compiler& compiler = *place++;
      if (event.revents != 0) {
        hear(compiler);
      } else if (compiler.job == nullptr && now() > compiler.must_start_by) {
        do_without(compiler, fmt::format("the driver made no context within {:g} s", longest_driver_start.count()),
                   false);
      }
    }
  }

  void hear(Compiler& compiler) {
    Answer answer;
    const bool is_alive = ::recv(compiler.channel.get(), &answer, sizeof answer, 0) > 0;
    if (compiler.job != nullptr) {
      compiler.job->failure = is_alive ? failure_text(answer.error) : "the driver's compiler crashed or was killed";
      compiler.job->seconds = answer.seconds;
      done_bytes_ += compiler.job->ptx_bytes;
    } else if (!is_alive || answer.error != 0) {
      return do_without(compiler,
                        "no context could be made: " + (is_alive ? failure_text(answer.error) : "the driver crashed"),
                        true);
    } else if (next_ < jobs_.size()) {
      constexpr std::uint64_t twice_a_context = 1536ULL << 20;
      if (took_part_++ == 0 && answer.free_bytes > 0)
        most_ = std::min(most_, static_cast<int>(1 + answer.free_bytes / twice_a_context));
    }
    if (!is_alive || next_ == jobs_.size()) return dismiss(compiler, true);
    compiler.job = &jobs_[next_];
    ::send(compiler.channel.get(), &next_, sizeof next_, MSG_NOSIGNAL);
    ++next_;
  }

  // As on a GPU that is short of memory or in exclusive mode: the others do the work.
  void do_without(Compiler& compiler, std::string why, bool will_end) {
    why_no_context_ = std::move(why);
    --most_;
    dismiss(compiler, will_end);
  }

  // A process that is stuck in the driver may never end, and is not waited for.
  void dismiss(Compiler& compiler, bool will_end) {
    if (compiler.job == nullptr) ::kill(compiler.process, SIGKILL);
    if (will_end) leaving_.push_back(compiler.process);
    compilers_.remove_if([&](const Compiler& each) { return &each == &compiler; });
  }

  std::vector<Job>& jobs_;
  Device device_;
  int most_;
  const Environment& environment_;
  std::list<Compiler> compilers_;
  std::vector<pid_t> leaving_;
  std::size_t next_ = 0;
  std::uint64_t done_bytes_ = 0;
  int took_part_ = 0;
  std::string why_no_context_;
};

}  // namespace

int run_compilers(std::vector<Job>& jobs, const Device& device, int most_processes, const Environment& environment,
                  const Progress& progress) {
  return Pool(jobs, device, most_processes, environment).run(progress);
}

}  // namespace glowplug::warm
