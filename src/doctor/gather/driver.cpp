#include "doctor/gather/driver.hpp"

#include <algorithm>
#include <cstring>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace glowplug::doctor {
namespace {

// A quicker start leaves nothing worth another process to explain.
constexpr double slow_seconds = 0.5;

std::optional<double> seconds_to_start(const Environment& environment, Seconds limit) {
  const CudaStart start = time_cuda_start(environment, limit);
  return start.started() ? std::optional(start.seconds) : std::nullopt;
}

// CUDA numbers GPUs by speed unless told otherwise, and NVML by bus. Where that leaves doubt, all of them count.
std::vector<Gpu> visible_gpus(const std::vector<Gpu>& gpus, const Environment& environment) {
  std::vector<Gpu> visible;
  const bool is_in_bus_order = environment.text("CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  for (const auto& entry : split(environment.text("CUDA_VISIBLE_DEVICES"), ',')) {
    for (std::size_t index = 0; index < gpus.size(); ++index) {
      const bool by_uuid = entry.starts_with("GPU-") && gpus[index].uuid.starts_with(entry);
      if (by_uuid || (is_in_bus_order && entry == std::to_string(index))) visible.push_back(gpus[index]);
    }
  }
  return visible.empty() ? gpus : visible;
}

DriverFacts with_timings(DriverFacts facts, const Environment& environment, Seconds limit) {
  {
    const DriverHolder holder(environment, limit);
    facts.start = holder.start();
    if (!facts.start.started()) return facts;
    facts.held_seconds = seconds_to_start(environment, limit);
  }
  if (facts.start.seconds < slow_seconds) return facts;
  // The first call also read libcuda from the disk, which no fix must get the credit for.
  facts.start.seconds = std::min(facts.start.seconds, seconds_to_start(environment, limit).value_or(limit.count()));
  if (facts.start.visible_gpus > 1 && facts.awake_seconds() > slow_seconds) {
    std::optional<DriverHolder> holder;
    if (!facts.is_persistent()) holder.emplace(environment, limit);
    Environment one = environment;
    one.set("CUDA_VISIBLE_DEVICES", split(environment.get("CUDA_VISIBLE_DEVICES").value_or("0"), ',').front());
    facts.single_gpu_seconds = seconds_to_start(one, limit);
  }
  return facts;
}

// As they cross the pipe.
struct Timings {
  CudaStart start;
  std::optional<double> held_seconds;
  std::optional<double> single_gpu_seconds;
};
static_assert(std::is_trivially_copyable_v<Timings>);

}  // namespace

DriverInquiry::DriverInquiry(const Environment& environment, Seconds limit) : facts_{.survey = survey_gpus(limit)} {
  if (facts_.survey.timed_out) {
    facts_.start = {.outcome = CudaStart::Outcome::timed_out, .seconds = limit.count()};
    return;
  }
  Pipe pipe = make_pipe();
  timer_ = fork_child([&] {
    release_inherited_descriptors({pipe.write.get()});
    const auto [survey, start, held, single] = with_timings(facts_, environment, limit);
    const Timings timings{start, held, single};
    return write_all(pipe.write.get(), {reinterpret_cast<const char*>(&timings), sizeof timings}) ? 0 : 1;
  });
  timings_ = std::move(pipe.read);
}

DriverFacts DriverInquiry::answer() {
  if (!timings_) return facts_;
  const std::string bytes = read_to_end(timings_.get());
  reap(timer_);
  Timings timings;
  if (bytes.size() != sizeof timings) throw Error("cannot start the processes that time the driver");
  std::memcpy(&timings, bytes.data(), sizeof timings);
  return {.survey = facts_.survey,
          .start = timings.start,
          .held_seconds = timings.held_seconds,
          .single_gpu_seconds = timings.single_gpu_seconds};
}

Machine choose_target(const Request& request, const std::optional<DriverFacts>& driver) {
  Machine target;
  const auto add = [&](const Machine::Gpu& gpu) {
    if (gpu.capability == 0 || std::ranges::count(target.gpus, gpu.capability, &Machine::Gpu::capability) > 0) return;
    target.gpus.push_back(gpu);
  };
  std::ranges::for_each(request.gpus, add);
  if (driver) {
    for (const Gpu& gpu : visible_gpus(driver->survey.gpus, request.environment)) add({gpu.name, gpu.capability});
    target.driver = driver->survey.driver_version;
    target.cuda_version = driver->start.started() ? driver->start.cuda_version : driver->survey.cuda_version;
  }
  if (request.driver) {
    target.driver = request.driver->name;
    target.cuda_version = cuda_number(request.driver->cuda);
  }
  return target;
}

}  // namespace glowplug::doctor
