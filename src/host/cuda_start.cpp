#include "host/cuda_start.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <thread>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "host/jit_cache.hpp"

namespace glowplug {
namespace {

using Outcome = CudaStart::Outcome;

static_assert(std::is_trivially_copyable_v<CudaStart>, "it crosses a socket as it is");

void apply(const Environment& environment) {
  ::clearenv();
  for (const auto& name : environment.names()) ::setenv(name.c_str(), environment.text(name).c_str(), 0);
  // cuInit would create the cache's folder, and asking must change nothing.
  if (!find_jit_cache(environment).place.has_entries) ::setenv("CUDA_CACHE_DISABLE", "1", 1);
}

void ask_capabilities(void* library, CudaStart& start) {
  constexpr int major_attribute = 75;
  auto* get_device = reinterpret_cast<int (*)(int*, int)>(::dlsym(library, "cuDeviceGet"));
  auto* get_attribute = reinterpret_cast<int (*)(int*, int, int)>(::dlsym(library, "cuDeviceGetAttribute"));
  if (get_device == nullptr || get_attribute == nullptr) return;
  for (int ordinal = 0; ordinal < std::min<int>(start.visible_gpus, start.capabilities.size()); ++ordinal) {
    int device = 0;
    int major = 0;
    int minor = 0;
    get_device(&device, ordinal);
    get_attribute(&major, major_attribute, device);
    get_attribute(&minor, major_attribute + 1, device);
    start.capabilities[ordinal] = major * 10 + minor;
  }
}

void start_and_report(int channel) {
  CudaStart start;
  void* library = ::dlopen("libcuda.so.1", RTLD_LAZY);
  void* init = library != nullptr ? ::dlsym(library, "cuInit") : nullptr;
  if (init != nullptr) {
    const auto ask = [&](const char* name, int* value) {
      if (void* function = ::dlsym(library, name)) reinterpret_cast<int (*)(int*)>(function)(value);
    };
    const Instant began = now();
    start.error = reinterpret_cast<int (*)(unsigned)>(init)(0);
    start.seconds = (now() - began).count();
    start.outcome = start.error == 0 ? Outcome::started : Outcome::failed;
    ask("cuDriverGetVersion", &start.cuda_version);
    ask("cuDeviceGetCount", &start.visible_gpus);
    ask_capabilities(library, start);
  }
  ::send(channel, &start, sizeof start, MSG_NOSIGNAL);
}

CudaStart await_start(int channel, Seconds limit) {
  if (!wait_readable(channel, now() + limit)) return {.outcome = Outcome::timed_out, .seconds = limit.count()};
  CudaStart start;
  if (::recv(channel, &start, sizeof start, 0) <= 0) return {.outcome = Outcome::crashed};
  return start;
}

}  // namespace

std::string CudaStart::description() const {
  static const std::map<int, const char*> meanings{{3, "initialisation failed"},
                                                   {34, "stub library"},
                                                   {46, "device unavailable"},
                                                   {100, "no GPU"},
                                                   {101, "invalid device"},
                                                   {102, "device not licensed"},
                                                   {304, "a system call failed"},
                                                   {802, "system not ready"},
                                                   {803, "libcuda and the kernel module differ"},
                                                   {804, "forward compatibility is not supported on this GPU"},
                                                   {805, "cannot connect to MPS"},
                                                   {999, "unknown error"}};
  if (outcome == Outcome::started) return fmt::format("cuInit took {:.2f} s", seconds);
  if (outcome == Outcome::no_library) return "the NVIDIA driver's libcuda.so.1 is not installed";
  if (outcome == Outcome::timed_out) return fmt::format("cuInit did not return within {:g} s", seconds);
  if (outcome == Outcome::crashed) return "cuInit crashed";
  const std::string meaning = meanings.contains(error) ? fmt::format(" ({})", meanings.at(error)) : "";
  return fmt::format("cuInit failed with error {}{}", error, meaning);
}

DriverHolder::DriverHolder(const Environment& environment, Seconds limit) : limit_(limit) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw errno_error("cannot make a socket");
  }
  channel_.reset(ends[0]);
  Fd theirs(ends[1]);
  child_ = fork_child([&] {
    release_inherited_descriptors({theirs.get()});
    apply(environment);
    start_and_report(theirs.get());
    read_to_end(theirs.get());  // ends with the parent, however that ends
    return 0;
  });
  theirs.reset();
  start_ = await_start(channel_.get(), limit);
}

DriverHolder::~DriverHolder() {
  ::kill(child_, SIGKILL);
  // A process that is stuck in the driver may never end.
  const Instant deadline = now() + (start_.outcome == Outcome::timed_out ? Seconds(0) : limit_);
  while (::waitpid(child_, nullptr, WNOHANG) == 0 && now() < deadline) std::this_thread::sleep_for(Seconds(0.001));
}

CudaStart time_cuda_start(const Environment& environment, Seconds limit) {
  return DriverHolder(environment, limit).start();
}

}  // namespace glowplug
