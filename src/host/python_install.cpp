#include "host/python_install.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/process.hpp"
#include "host/python_options.hpp"

namespace glowplug {
namespace {

// Runs on 2.7 and later. It imports only while the script's folder is off the path, so none of the user's code runs.
// The answer is NUL-separated keys and values, which sets it apart from whatever a .pth file prints.
constexpr const char* query_script = R"(
import sys
has_script_folder = sys.path[:1] == ['']
if has_script_folder: del sys.path[0]
import os
answer = []
def say(key, value): answer.extend([key, value or ''])
if sys.version_info[0] == 2:
    import imp
    encode, magic = str, imp.get_magic()
    def locate(name):
        try: _, path, kind = imp.find_module(name)
        except ImportError: return None
        return os.path.join(path, '__init__.py') if kind[2] == imp.PKG_DIRECTORY else path
else:
    encode = os.fsencode
    magic = sys.modules.get('_frozen_importlib_external', sys.modules['_frozen_importlib']).MAGIC_NUMBER
    say('cache_tag', sys.implementation.cache_tag)
    def locate(name):
        for finder in sys.meta_path:
            spec = finder.find_spec(name, None) if hasattr(finder, 'find_spec') else None
            if spec: return spec.origin if spec.has_location else None
if has_script_folder: sys.path.insert(0, sys.argv[1])
site = sys.modules.get('site')
say('version', '%d.%d.%d' % sys.version_info[:3])
say('executable', sys.executable)
say('prefix', sys.prefix)
say('standard_library', os.path.dirname(os.__file__))
say('user_site', getattr(site, 'ENABLE_USER_SITE', None) and site.USER_SITE)
say('magic', magic[:2])
say('bytecode_prefix', getattr(sys, 'pycache_prefix', None))
for entry in sys.path: say('path', os.path.abspath(entry))
for name in sys.argv[2:]:
    found = locate(name)
    if found: say('module ' + name, os.path.abspath(found))
sys.stdout.flush()
parts = [part if isinstance(part, bytes) else encode(part) for part in ['', 'glowplug'] + answer + ['end', '']]
with os.fdopen(os.dup(1), 'wb') as output: output.write(b'\0'.join(parts))
)";

ChildResult run_query(const std::string& path, const PythonQuery& query, const Environment& environment) {
  Strings arguments{path, "-B"};
  arguments.insert(arguments.end(), query.flags.begin(), query.flags.end());
  arguments.insert(arguments.end(), {"-c", query_script, real_path(query.script_folder)});
  arguments.insert(arguments.end(), query.modules.begin(), query.modules.end());
  return in_child(query.limit, [&](int output) -> int {
    release_inherited_descriptors({output});
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
    Environment bare = environment;
    bare.set("GLOWPLUG_DISABLE", "1");  // it may be enabled
    exec_program(path, arguments, bare);
  });
}

Error no_answer(const std::string& path, const PythonQuery& query, const ChildResult& result) {
  const std::string name = printable(path);
  if (result.timed_out) return Error(fmt::format("{} did not start within {:g} s", name, query.limit.count()));
  if (result.succeeded()) return Error(name + " is not a Python interpreter. Name one with --python.");
  const Strings lines = split(trim(result.output), '\n');
  auto telling = std::ranges::find_if(lines, [](const auto& line) { return line.starts_with("Fatal Python error"); });
  if (telling == lines.end()) --telling;
  return Error(fmt::format("{} does not work as a Python interpreter: it ended with status {}{}{}", name,
                           shell_status(result.wait_status),
                           telling->empty() ? "" : " and said: ", printable(telling->substr(0, 300))));
}

void take(PythonInstall& python, const std::string& key, const std::string& value) {
  if (key == "version") python.version = value;
  if (key == "executable" && !value.empty()) python.executable = value;
  if (key == "prefix") python.prefix = value;
  if (key == "standard_library") python.standard_library = value;
  if (key == "user_site") python.user_site = value;
  if (key == "cache_tag") python.cache_tag = value;
  if (key == "magic") python.bytecode_magic = value + "\r\n";
  if (key == "bytecode_prefix") python.bytecode_prefix = value;
  if (key == "path") python.search_path.push_back(value);
  if (key.starts_with("module ")) python.modules[key.substr(key.find(' ') + 1)] = value;
}

// `command` starts with the interpreter.
PythonQuery parse_python_command(const Strings& command) {
  const PythonOptions options = read_python_options(command);
  PythonQuery query{.program = command.front()};
  std::ranges::copy_if(options.flags, std::back_inserter(query.flags), [](const std::string& flag) {
    return flag.size() == 2 && flag[0] == '-' && contains("EIPsS", flag.substr(1));
  });
  if (options.form == "script") {
    const fs::path script = real_path(options.target);
    std::error_code ignored;
    query.script_folder = fs::is_directory(script, ignored) ? script : fs::absolute(script, ignored).parent_path();
  }
  return query;
}

}  // namespace

bool is_named_python(const fs::path& program) {
  const std::string name = program.filename();
  return name.starts_with("python") && name.find_first_not_of("0123456789.dmt", 6) == std::string::npos;
}

PythonInstall ask_python(const PythonQuery& query, const Environment& environment) {
  std::string path;
  try {
    path = find_program(query.program, environment);
  } catch (const Error& error) {
    throw Error(std::string("cannot start the interpreter: ") + error.what());
  }
  const ChildResult result = run_query(path, query, environment);
  const Strings parts = split(result.output, '\0');
  auto part = std::ranges::find(parts, "glowplug");
  if (part == parts.end() || std::ranges::count(parts, "end") == 0) throw no_answer(path, query, result);

  const bool ignores_environment = std::ranges::count(query.flags, "-E") + std::ranges::count(query.flags, "-I") > 0;
  const std::string forbidden = ignores_environment ? "" : environment.text("PYTHONDONTWRITEBYTECODE");
  PythonInstall python{.executable = path, .writes_bytecode = forbidden.empty() || forbidden == "0"};
  for (++part; parts.end() - part >= 2 && *part != "end"; part += 2) take(python, part[0], part[1]);
  const Strings numbers = split(python.version + ".", '.');
  python.major = static_cast<int>(parse_integer(numbers[0]).value_or(0));
  python.minor = static_cast<int>(parse_integer(numbers[1]).value_or(0));
  return python;
}

std::optional<PythonQuery> python_of_command(const Strings& command, const Environment& environment) {
  if (command.empty()) return std::nullopt;
  if (is_named_python(command.front())) return parse_python_command(command);
  const std::string script = find_program(command.front(), environment);
  const std::string line = split(first_bytes(script, 256), '\n').front();
  if (!line.starts_with("#!")) return std::nullopt;
  Strings interpreter = words(line.substr(2));
  interpreter.erase(interpreter.begin(), std::ranges::find_if(interpreter, is_named_python));
  if (interpreter.empty()) return std::nullopt;
  interpreter.push_back(script);
  return parse_python_command(interpreter);
}

std::optional<std::string> default_python(const Environment& environment) {
  for (const char* name : {"python", "python3"}) {
    try {
      return find_program(name, environment);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

fs::path bytecode_path(const PythonInstall& python, const fs::path& source) {
  if (python.cache_tag.empty()) return source.native() + "c";
  const fs::path folder = python.bytecode_prefix.empty()
                              ? source.parent_path() / "__pycache__"
                              : python.bytecode_prefix / source.parent_path().relative_path();
  return folder / fmt::format("{}.{}.pyc", source.stem().native(), python.cache_tag);
}

bool has_current_bytecode(const PythonInstall& python, const fs::path& source) {
  // The header is 32-bit words: magic, flags (from 3.7), the source's time, and its size (from 3.3).
  const std::string header = first_bytes(bytecode_path(python, source), 16);
  struct stat status{};
  if (header.size() < 16 || !header.starts_with(python.bytecode_magic) || ::stat(source.c_str(), &status) != 0) {
    return false;
  }
  const auto word = [&](std::size_t index) {
    std::uint32_t value = 0;
    std::memcpy(&value, header.data() + 4 * index, sizeof value);
    return value;
  };
  const bool has_flags = python.is_at_least(3, 7);
  if (has_flags && (word(1) & 1U) != 0) return true;  // keyed by a hash of the source, not by its time
  const std::size_t time = has_flags ? 2 : 1;
  return word(time) == static_cast<std::uint32_t>(status.st_mtime) &&
         (python.major == 2 || word(time + 1) == static_cast<std::uint32_t>(status.st_size));
}

}  // namespace glowplug
