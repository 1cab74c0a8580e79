#include "inspect/inspect.hpp"

#include <algorithm>

#include "inspect/machines.hpp"
#include "inspect/rebuild.hpp"
#include "inspect/scan.hpp"
#include "inspect/self_contained.hpp"

namespace glowplug::inspect {
namespace {

// Optional files count when they are all the GPU code that there is.
void settle_optional_files(std::vector<FileResult>& files) {
  const auto decides = [](const FileResult& file) {
    return !file.is_optional && file.judgements.front().verdict != Verdict::none;
  };
  if (std::ranges::any_of(files, decides)) return;
  for (FileResult& file : files) file.is_optional = false;
}

Verdict worst_verdict(const std::vector<FileResult>& files, std::size_t machine) {
  Verdict worst = Verdict::none;
  for (const FileResult& file : files) {
    if (!file.is_optional) worst = std::max(worst, file.judgements[machine].verdict);
  }
  return worst;
}

// A build that came out with no GPU code at all meets neither requirement.
bool meets(Verdict verdict, Requirement requirement) {
  return requirement == Requirement::none || verdict == Verdict::native ||
         (verdict == Verdict::jit && requirement == Requirement::runs);
}

}  // namespace

Result inspect(const Request& request, const Progress& progress) {
  const std::optional<Driver> driver = request.driver ? std::optional(parse_driver(*request.driver)) : std::nullopt;
  Result result{.requirement = request.requirement};
  if (!request.gpus.empty()) {
    result.machines = named_machines(request.gpus, driver);
  } else {
    const GpuSurvey survey = survey_gpus();
    result.machines = surveyed_machines(survey, driver);
    result.is_matrix = result.machines.empty();
    if (result.is_matrix && request.requirement != Requirement::none) {
      throw Error("--require needs --gpu, since no GPU was found here" +
                  (survey.failure.empty() ? "" : ": " + survey.failure));
    }
    if (result.is_matrix) result.machines = machine_of_each_generation(driver);
  }

  Scan found = scan(request.paths, {result.machines, request.self_contained, progress});
  result.files = std::move(found.files);
  result.unreadable = std::move(found.unreadable);
  settle_optional_files(result.files);
  for (const Machine& machine : result.machines) {
    result.verdicts.push_back(worst_verdict(result.files, result.verdicts.size()));
    if (!meets(result.verdicts.back(), request.requirement)) {
      result.unmet.push_back(Arch{machine.target.capability}.name());
    }
  }
  if (!result.is_matrix) result.rebuild = rebuild_for(result);
  if (request.self_contained) {
    const Environment environment = Environment::current();
    result.self_containment = check_self_containment(found.shipment, result, build_machine_search(environment));
  }
  return result;
}

int exit_status_of(const Result& result) {
  if (!result.unreadable.empty()) return exit_status::bad_input;
  const bool lacks_libraries = result.self_containment && !result.self_containment->missing.empty();
  return lacks_libraries || !result.unmet.empty() ? exit_status::finding : exit_status::ok;
}

}  // namespace glowplug::inspect
