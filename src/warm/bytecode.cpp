#include "warm/bytecode.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/parallel.hpp"
#include "base/process.hpp"
#include "host/filesystems.hpp"
#include "prepare/errands.hpp"

namespace glowplug::warm {
namespace {

// Runs on 2.7 and later. It reads NUL-separated pairs of a source and its .pyc file, and answers with a letter for
// each.
constexpr const char* compile_script = R"(
import sys
if sys.path[:1] == ['']: del sys.path[0]
import os, py_compile, warnings
warnings.simplefilter('ignore')
with os.fdopen(os.dup(0), 'rb') as given: names = list(map(getattr(os, 'fsdecode', str), given.read().split(b'\0')))
for path, target in zip(names[::2], names[1::2]):
    try: py_compile.compile(path, target, doraise=True)
    except Exception: os.write(1, b'x')
    else: os.write(1, b'b')
)";

struct Task {
  std::string source;
  std::string target;  // empty for glowplug's cache
  std::uint64_t bytes = 0;
};

std::vector<Task> missing_bytecode(const Strings& sources, const PythonInstall& python) {
  constexpr int requests_in_flight = 32;
  std::vector<Task> tasks(sources.size());
  parallel_for(sources.size(), requests_in_flight, [&](std::size_t index) {
    if (has_current_bytecode(python, sources[index])) return;
    std::error_code error;
    const std::uint64_t bytes = fs::file_size(sources[index], error);
    const fs::path target = bytecode_path(python, sources[index]);
    const bool is_beside = python.writes_bytecode && can_write_in(target.parent_path());
    tasks[index] = {sources[index], is_beside ? target : "", error ? 0 : bytes};
  });
  std::erase_if(tasks, [](const Task& task) { return task.source.empty(); });
  std::ranges::sort(tasks, std::greater(), &Task::bytes);
  return tasks;
}

Environment without_settings(Environment environment) {
  environment.unset("PYTHONOPTIMIZE");
  environment.unset("PYTHONPATH");
  return environment;
}

Invocation without_options(const PythonInstall& python, const Environment& environment) {
  return {.executable = python.executable,
          .command = {python.executable},
          .environment = without_settings(environment).entries(),
          .folder = "/"};
}

std::string run_batch(const std::string& input, const PythonInstall& python, const Environment& environment) {
  const Fd list = memory_file("sources", input);
  ::lseek(list.get(), 0, SEEK_SET);
  const Environment plain = without_settings(environment);
  const ChildResult result = in_child(Seconds(3600), [&](int output) -> int {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    release_inherited_descriptors({output, list.get()});
    ::dup2(list.get(), STDIN_FILENO);
    ::dup2(output, STDOUT_FILENO);
    exec_program(python.executable, {python.executable, "-B", "-S", "-c", compile_script}, plain);
  });
  if (!result.succeeded() && result.output.empty()) {
    throw Error(fmt::format("{} ended with status {} when it was asked to compile bytecode",
                            printable(python.executable.native()), shell_status(result.wait_status)));
  }
  return result.output;
}

}  // namespace

BytecodeResult compile_bytecode(const Strings& files, const PythonInstall& python, const Options& options) {
  Strings sources;
  std::ranges::copy_if(files, std::back_inserter(sources), [](const auto& path) { return path.ends_with(".py"); });
  std::vector<Task> tasks = missing_bytecode(sources, python);
  BytecodeResult result{.sources = sources.size(), .current = sources.size() - tasks.size()};
  Strings for_cache;
  for (const Task& task : tasks) {
    if (task.target.empty() && python.is_at_least(3, 8)) for_cache.push_back(task.source);
  }
  std::erase_if(tasks, [](const Task& task) { return task.target.empty(); });

  // Dealt like cards, so that batches are even. Each costs one start of Python.
  constexpr std::size_t fewest_in_batch = 20;
  const std::size_t count =
      std::min<std::size_t>((tasks.size() + fewest_in_batch - 1) / fewest_in_batch, options.jobs * 4UL);
  std::vector<std::string> batches(count);
  std::vector<std::uint64_t> batch_bytes(count);
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    batches[index % count] += tasks[index].source + '\0' + tasks[index].target + '\0';
    batch_bytes[index % count] += tasks[index].bytes;
    total += tasks[index].bytes;
  }

  {
    Visitors visitors(options.show_activity());
    const std::string answers =
        compile_into_cache(for_cache, without_options(python, options.environment), options.jobs, visitors);
    result.current += std::ranges::count(answers, 'k');
    result.in_cache = std::ranges::count(answers, 'c');
  }
  const Progress progress = options.begin_stage("Compiling bytecode");
  std::mutex counting;
  std::uint64_t done = 0;
  parallel_for(count, options.jobs, [&](std::size_t index) {
    const std::string answers = run_batch(batches[index], python, options.environment);
    const std::scoped_lock lock(counting);
    result.beside_sources += std::ranges::count(answers, 'b');
    progress(done += batch_bytes[index], total);
  });
  result.left = result.sources - result.current - result.beside_sources - result.in_cache;
  return result;
}

}  // namespace glowplug::warm
