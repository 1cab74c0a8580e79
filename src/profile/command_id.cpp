#include "profile/command_id.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"

namespace glowplug {
namespace {

bool is_test_runner(const std::string& word) {
  const std::string name = fs::path(word).filename();
  return name == "pytest" || name == "py.test" || name == "unittest" || name == "coverage";
}

// These decide which modules pytest imports in its own way.
bool chooses_rewriting(const std::string& previous, const std::string& argument) {
  const auto is_given = [&](const std::string& option) {
    return previous == option || (argument != option && argument.starts_with(option));
  };
  return contains(argument, "python_files") ||
         std::ranges::any_of(Strings{"-p", "-c", "--config-file", "--assert", "--import-mode"}, is_given);
}

bool chooses_tests(const std::string& argument, const fs::path& folder) {
  if (argument.starts_with("--cov") || argument.starts_with("--source") || argument.starts_with("--include"))
    return true;
  std::error_code ignored;
  std::string module = argument;
  std::ranges::replace(module, '.', '/');
  // A folder elsewhere is for output, and may be a new one each time.
  const bool is_own_folder = (folder / argument).native().starts_with(folder.native());
  return (is_own_folder && fs::is_directory(folder / argument, ignored)) ||
         fs::exists(folder / (module + ".py"), ignored);
}

Strings code_arguments(const Invocation& python) {
  if (is_jupyter_kernel(python)) return {Environment(python.environment).text("JPY_SESSION_NAME")};
  const fs::path folder = python.folder;
  const bool runs_tests = is_test_runner(python.target);
  Strings chosen = runs_tests ? Strings{python.folder} : Strings();
  for (auto word = python.argv.begin() + 1; word < python.argv.end(); ++word) {
    const std::string argument = word->substr(0, word->find("::"));
    std::error_code ignored;
    if (argument.ends_with(".py") && fs::is_regular_file(folder / argument, ignored)) {
      chosen.push_back(real_path(folder / argument));
    } else if (runs_tests && (chooses_tests(argument, folder) || chooses_rewriting(word[-1], argument))) {
      chosen.push_back(argument);
    }
  }
  return chosen;
}

}  // namespace

std::string command_id(const Invocation& invocation) {
  Strings parts = code_arguments(invocation);
  parts.insert(parts.end(), invocation.flags.begin(), invocation.flags.end());
  parts.insert(parts.end(), {invocation.executable, std::string(name_of(invocation.form))});
  if (invocation.form == protocol::Form::script) {
    parts.push_back(real_path(fs::path(invocation.folder) / invocation.target));
  } else {
    parts.insert(parts.end(), {invocation.target, invocation.folder});
  }
  return digest_of_parts(parts);
}

std::string child_command_id(const Invocation& invocation, const std::string& parent) {
  if (invocation.form != protocol::Form::code) {
    // A program that starts itself, as a sweep's driver may, does other things as a child.
    std::string id = command_id(invocation);
    return id == parent ? digest_of_parts({id, "child"}) : id;
  }
  Invocation alike = invocation;
  // What follows the first call's name is its arguments.
  alike.target = parent + invocation.target.substr(0, invocation.target.find('('));
  return command_id(alike);
}

std::string title_of(const Invocation& invocation) {
  if (invocation.form == protocol::Form::script) return real_path(fs::path(invocation.folder) / invocation.target);
  return invocation.form == protocol::Form::module ? "-m " + invocation.target : "-c in " + invocation.folder;
}

}  // namespace glowplug
