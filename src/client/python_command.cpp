#include "client/python_command.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/process.hpp"
#include "client/uv_environment.hpp"
#include "host/python_install.hpp"
#include "host/python_options.hpp"

namespace glowplug {
namespace {

Recognition not_python(const std::string& path) {
  return {.why_not = {ReasonId::not_python, fs::path(path).filename()}};
}

Recognition plain(std::string why) {
  return {.why_not = {.id = ReasonId::needs_fresh_python, .detail = std::move(why)}};
}

std::string start_of(const std::string& path) {
  return first_bytes(path, 4096);
}

bool is_known_to_be_old(const std::string& name) {
  const Strings version = split(name.substr(std::min<std::size_t>(6, name.size())), '.');
  return version[0] == "2" || (version.size() > 1 && std::strtol(version[1].c_str(), nullptr, 10) < 8);
}

// The loader would complain on stderr of a library that it cannot preload.
bool can_preload_into(const std::string& path, const std::string& start) {
  struct stat status{};
  const bool is_set_id = ::stat(path.c_str(), &status) != 0 || (status.st_mode & (S_ISUID | S_ISGID)) != 0;
  return !is_set_id && start.starts_with("\177ELF\2") && start.size() > 20 &&
         start.substr(18, 2) == start_of("/proc/self/exe").substr(18, 2) && !contains(start, "ld-musl");
}

std::string unsuitable_option(const Strings& flags, const Environment& environment) {
  const std::string all = join(flags, " ") + " ";
  for (const char* flag : {"-i ", "-v ", "-x ", "-h ", "-? ", "-V ", "importtime", "tracemalloc", "perf", "presite",
                           "showrefcount", "no_debug_ranges"}) {
    if (contains(all, flag)) return std::string(trim(flag));
  }
  for (const char* name : {"PYTHONINSPECT", "PYTHONVERBOSE", "PYTHONPROFILEIMPORTTIME", "PYTHONTRACEMALLOC",
                           "PYTHONMALLOCSTATS", "PYTHONPERFSUPPORT", "PYTHONNODEBUGRANGES"}) {
    if (!environment.text(name).empty()) return name;
  }
  return "";
}

Recognition follow_script(const std::string& path, const std::string& start, const Strings& command,
                          const Environment& environment) {
  // The kernel passes all that follows the interpreter as one argument.
  const std::string line(trim(start.substr(2, start.find('\n') - 2)));
  const std::string interpreter = line.substr(0, line.find_first_of(" \t"));
  const std::string argument(trim(line.substr(interpreter.size())));
  const std::string name = fs::path(interpreter).filename();
  if (start.substr(0, start.find('\n')).ends_with('\r') || line.size() > 250) return not_python(path);

  Strings expanded{interpreter};
  if (!argument.empty()) expanded.push_back(argument);
  expanded.push_back(path);
  expanded.insert(expanded.end(), command.begin() + 1, command.end());
  if (is_named_python(name) && start_of(interpreter).starts_with("\177ELF")) {
    Recognition found = recognise(interpreter, expanded, environment);
    if (found.python) found.python->name = fs::path(path).filename();
    return found;
  }
  if (name == "env" && is_named_python(argument) && words(argument).size() == 1) {
    expanded.erase(expanded.begin());
    try {
      const std::string found = find_program(argument, environment);
      if (found != path) return recognise(found, expanded, environment);
    } catch (const Error&) {
      return not_python(path);  // env says so itself
    }
  }
  return not_python(path);
}

}  // namespace

Recognition parse_python_arguments(const std::string& path, const Strings& command, const Environment& environment) {
  std::error_code ignored;
  const PythonOptions python = read_python_options(command);
  if (!python.are_usual) return plain("Python is given an option that runs no program");
  if (python.form.empty()) return plain("the program comes from standard input");
  if (python.form == "script") {
    // Not a pipe, which can be read only once.
    const bool is_there = fs::is_regular_file(python.target, ignored) || fs::is_directory(python.target, ignored);
    if (!is_there || python.target.starts_with("/dev/") || python.target.ends_with(".pyc"))
      return plain("the script is not a source file");
  }
  const std::string option = unsuitable_option(python.flags, environment);
  if (!option.empty()) return plain(option + " needs an interpreter that starts afresh");
  if (is_in_temporary_environment(path)) return {.why_not = {ReasonId::temporary_environment}};
  return {.python = Invocation{fs::absolute(path, ignored), command, fs::path(path).filename(), python.flags,
                               *protocol::choice_named<protocol::Form>(python.form), python.target, python.argv}};
}

Recognition recognise(const std::string& path, const Strings& command, const Environment& environment) {
  const std::string start = start_of(path);
  if (start.starts_with("#!")) return follow_script(path, start, command, environment);
  const fs::path real = real_path(path);
  const bool is_python = is_named_python(real) && !is_known_to_be_old(real.filename()) && can_preload_into(path, start);
  return is_python ? parse_python_arguments(path, command, environment) : not_python(path);
}

}  // namespace glowplug
