#include "inspect/inspect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "inspect/machines.hpp"
#include "inspect/rebuild.hpp"
#include "inspect/scan.hpp"
#include "inspect/self_contained.hpp"

namespace glowplug::inspect {
namespace {

// A file or folder of that name comes first.
bool names_a_package(const std::string& name) {
  std::error_code ignored;
  const auto is_in_names = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  return !name.empty() && std::ranges::all_of(name, is_in_names) && !fs::exists(fs::symlink_status(name, ignored));
}

// The Python on PATH, if the request has a use for it.
std::optional<PythonInstall> python_for(const Request& request, const Environment& environment) {
  Strings modules;
  std::ranges::copy_if(request.paths, std::back_inserter(modules), names_a_package);
  const auto program = default_python(environment);
  if (!program || (modules.empty() && !request.self_contained)) return std::nullopt;
  try {
    return ask_python({.program = *program, .modules = modules}, environment);
  } catch (const Error&) {
    if (modules.empty()) return std::nullopt;  // its packages would only have added to what is known
    throw;
  }
}

Inputs find_inputs(const Strings& names, const std::optional<PythonInstall>& python, InstalledPackages& installed,
                   Result& result) {
  Inputs inputs;
  for (const std::string& name : names) {
    if (!names_a_package(name)) {
      inputs.paths.push_back(name);
    } else if (const auto found = installed.select(name)) {
      result.notes.push_back(fmt::format("{} is {} as {} has it, with {} that it uses.", name, found->release,
                                         python->executable.native(), counted(found->dependencies, "package")));
      inputs.installed.insert(inputs.installed.end(), found->files.begin(), found->files.end());
      inputs.dist_infos.insert(inputs.dist_infos.end(), found->dist_infos.begin(), found->dist_infos.end());
    } else {
      const std::string why =
          python ? python->executable.native() + " has no such package" : "no Python on PATH to have such a package";
      result.unreadable.push_back({name, "there is no such file, and " + why});
    }
  }
  return inputs;
}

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

  if (std::string caveat = result.machines.front().target.driver.caveat(); !caveat.empty())
    result.notes.push_back(caveat);

  const Environment environment = Environment::current();
  const std::optional<PythonInstall> python = python_for(request, environment);
  InstalledPackages installed = python ? InstalledPackages(*python) : InstalledPackages();
  Scan found =
      scan(find_inputs(request.paths, python, installed, result), {result.machines, request.self_contained, progress});
  result.files = std::move(found.files);
  result.unreadable.insert(result.unreadable.end(), found.unreadable.begin(), found.unreadable.end());
  settle_optional_files(result.files);
  for (const Machine& machine : result.machines) {
    result.verdicts.push_back(worst_verdict(result.files, result.verdicts.size()));
    if (!meets(result.verdicts.back(), request.requirement)) {
      result.unmet.push_back(Arch{machine.target.capability}.name());
    }
  }
  if (!result.is_matrix) result.rebuild = rebuild_for(result);
  if (request.self_contained) {
    result.self_containment =
        check_self_containment(found.shipment, result, build_machine_search(environment), installed);
  }
  return result;
}

int exit_status_of(const Result& result) {
  if (!result.unreadable.empty()) return exit_status::bad_input;
  const bool lacks_libraries = result.self_containment && !result.self_containment->missing.empty();
  return lacks_libraries || !result.unmet.empty() ? exit_status::finding : exit_status::ok;
}

}  // namespace glowplug::inspect
