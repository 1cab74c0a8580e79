#include "doctor/gather/gather.hpp"

#include "doctor/anonymise.hpp"
#include "doctor/gather/driver.hpp"
#include "doctor/gather/gpu_code.hpp"
#include "doctor/gather/parts.hpp"
#include "host/enabling.hpp"

namespace glowplug::doctor {
namespace {

std::optional<PythonInstall> examine_python(const Request& request) {
  auto query = python_of_command(request.command, request.environment);
  auto program = request.python;
  if (!program && !query && request.run && !request.run->python.empty()) program = request.run->python;
  if (!program && request.command.empty()) program = default_python(request.environment);
  if (!program && !query) return std::nullopt;
  if (!query) query.emplace();
  if (program) query->program = *program;
  query->modules = gpu_package_names();
  query->limit = 6 * request.limit;  // a slow filesystem is a finding, not a failure
  return ask_python(*query, request.environment);
}

fs::path main_folder(const PythonInstall& python) {
  for (const auto& name : gpu_package_names()) {
    if (python.modules.contains(name)) return python.modules.at(name).parent_path();
  }
  return python.standard_library;
}

std::vector<GpuCode> examine_files(Facts& facts, const Request& request) {
  // First, while nothing else of ours is reading from the disk or has warmed it.
  if (facts.python) facts.read_times = time_reads(main_folder(*facts.python), *facts.python);
  if (facts.read_times && facts.read_times->files == 0) facts.read_times.reset();
  facts.kernel = read_kernel("/", facts.environment);
  facts.limits = read_limits("/");
  if (facts.python) find_packages(facts);
  if (facts.python) facts.enabling = enabling_state(*facts.python);
  find_caches(facts);
  const Instant deadline = now() + request.limit;
  facts.libraries = find_libraries(facts, request, deadline);
  return read_code(facts.libraries, deadline);
}

}  // namespace

Facts gather_facts(const Request& request) {
  Facts facts{.environment = request.environment,
              .user = Identity::of(request.environment, {}).user,
              .python = examine_python(request),
              .run = request.run,
              .prepared_run = request.prepared_run};
  std::optional<DriverInquiry> inquiry;
  if (request.gpus.empty()) inquiry.emplace(request.environment, request.limit);
  const std::vector<GpuCode> code = examine_files(facts, request);
  if (inquiry) facts.driver = inquiry->answer();
  facts.target = choose_target(request, facts.driver);
  judge_code(facts, code, request.driver);
  return facts;
}

}  // namespace glowplug::doctor
