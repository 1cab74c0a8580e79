#include <algorithm>
#include <array>

#include "doctor/check.hpp"
#include "doctor/wording.hpp"

namespace glowplug::doctor {
namespace {

using Origin = Copy::Origin;

std::string describe(const Copy& copy) {
  constexpr std::array how{"",
                           " (another environment)",
                           " (the user site)",
                           " (through PYTHONPATH)",
                           " (beside the script)",
                           " (an egg or a linked folder)"};
  return fmt::format("{}{}{}", copy.version.empty() ? "" : copy.version + " from ", copy.path.native(),
                     how.at(static_cast<std::size_t>(copy.origin)));
}

std::string uninstall(const Facts& facts, const Package& package) {
  if (!package.conda_record) return python_line(facts, "-m pip uninstall -y " + package.name);
  return fmt::format("conda remove -y --force -p {} {}\n", quoted_path(facts.python->prefix),
                     shell_quote(package.conda_record->name));
}

std::string set_aside(const Facts& facts, const Package& package, const Copy& copy) {
  if (copy.origin == Origin::user_site) return "export PYTHONNOUSERSITE=1\n";
  if (copy.origin == Origin::python_path) return remove_override(copy.through);
  if (copy.origin == Origin::environment) return uninstall(facts, package);
  if (copy.origin == Origin::script_folder && facts.python->is_at_least(3, 11) && !copy.path.has_extension()) {
    return "export PYTHONSAFEPATH=1\n";
  }
  const fs::path renamed = copy.path.parent_path() / ("unused_" + copy.path.filename().native());
  return fmt::format("mv -nT {} {}\n", quoted_path(copy.path), quoted_path(renamed));
}

std::optional<Finding> hides_another(const Facts& facts, const Package& package) {
  if (package.hidden.empty()) return std::nullopt;
  const Copy& imported = package.imported;
  Strings hidden;
  for (const Copy& copy : package.hidden) hidden.push_back(describe(copy));
  Finding finding{.evidence = fmt::format("`import {}` gets {}. It hides {}.", package.name, describe(imported),
                                          join(hidden, " and ")),
                  .fix = advice("To get the hidden one:") + set_aside(facts, package, imported)};
  // These are what a virtual environment, `pip install --user` and a newer build of one's own are for.
  const Copy& next = package.hidden.front();
  const bool is_newer = release_of(imported.version) > release_of(next.version);
  const bool is_meant = (imported.origin == Origin::environment && next.origin != Origin::linked) ||
                        (imported.origin == Origin::user_site && facts.python->prefix.native().starts_with("/usr")) ||
                        (imported.origin == Origin::linked && is_newer);
  if (is_meant) finding.severity = Severity::note;
  return finding;
}

std::optional<Finding> listed_wrongly(const Facts& facts, const Package& package) {
  const Copy& imported = package.imported;
  const auto release = [](std::string_view version) {
    auto numbers = release_of(version);
    numbers.resize(3);
    return numbers;
  };
  const auto is_wrong = [&](const Record& record) { return release(record.version) != release(imported.version); };
  if (imported.version.empty()) return std::nullopt;
  const std::string evidence = fmt::format("`import {}` gets {}, but ", package.name, describe(imported));
  const std::string reinstall = python_line(
      facts, "-m pip install --force-reinstall --no-deps " + shell_quote(package.name + "==" + imported.version));
  if (const auto wrong = std::ranges::find_if(package.records, is_wrong); wrong != package.records.end()) {
    const bool has_right_one = !std::ranges::all_of(package.records, is_wrong);
    return Finding{
        .evidence = evidence + fmt::format("pip may list {}, from {}.", wrong->version, wrong->path.native()),
        .fix = has_right_one ? fmt::format("rm -r {}\n", quoted_path(wrong->path)) : reinstall};
  }
  if (package.conda_record && imported.origin == Origin::environment && is_wrong(*package.conda_record)) {
    return Finding{.evidence = evidence + fmt::format("conda lists {}: one was installed over the other.",
                                                      package.conda_record->version),
                   .fix = uninstall(facts, package) + reinstall};
  }
  return std::nullopt;
}

std::optional<Finding> unlisted(const Facts& facts, const Package& package) {
  const Origin origin = package.imported.origin;
  const bool is_outside = origin == Origin::user_site || origin == Origin::python_path;
  if (!is_outside || !package.hidden.empty() || !facts.in_conda_environment) return std::nullopt;
  return Finding{.severity = Severity::note,
                 .evidence = fmt::format("`import {}` gets {}, which `conda list` does not show.", package.name,
                                         describe(package.imported)),
                 .fix = advice("To keep to the environment, install it there, and:") +
                        set_aside(facts, package, package.imported)};
}

Answer shadowed_install(const Facts& facts) {
  if (facts.packages.empty()) return Skip{facts.python ? "no GPU package is installed" : no_python};
  Findings faults;
  for (const Package& package : facts.packages) {
    for (const auto fault : {hides_another, listed_wrongly, unlisted}) {
      if (const auto finding = fault(facts, package)) faults.push_back(*finding);
    }
  }
  return merged(faults);
}

}  // namespace

Checks shadowed_install_checks() {
  return {{"shadowed-install", 4, shadowed_install}};
}

}  // namespace glowplug::doctor
