#include "run/verify.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/hash.hpp"
#include "base/message.hpp"
#include "base/process.hpp"
#include "host/state_folders.hpp"
#include "run/holdings.hpp"

namespace glowplug {
namespace {

constexpr std::size_t most_files = 200'000;
constexpr std::uintmax_t largest_compared_file = 1 << 30;

using Aspects = std::map<std::string, std::string>;

struct Trial {
  Aspects aspects;
  RunOutcome outcome;
};

// When each file under the current folder was last changed, leaving out hidden folders and bytecode.
std::map<std::string, fs::file_time_type> file_times() {
  std::map<std::string, fs::file_time_type> times;
  std::error_code ignored;
  const fs::path state = real_path(cache_folder(Environment::current()));
  for (fs::recursive_directory_iterator entry(".", fs::directory_options::skip_permission_denied), end; entry != end;
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__pycache__" || (name == state.filename() && real_path(*entry) == state))
      entry.disable_recursion_pending();
    if (entry->is_regular_file(ignored)) times[entry->path().string().substr(2)] = entry->last_write_time(ignored);
    if (times.size() > most_files)
      throw Error(fmt::format(
          "--verify compares the files under the current folder, and there are over {}. Run it from a smaller one.",
          most_files));
  }
  return times;
}

std::string summary_of_file(const std::string& path) {
  std::error_code ignored;
  const std::uintmax_t size = fs::file_size(path, ignored);
  return fmt::format(
      "{} bytes, checksum {}", size,
      size > largest_compared_file ? "not taken" : digest(try_read_file(path).value_or("")).substr(0, 12));
}

std::string content_of(const Fd& file) {
  ::lseek(file.get(), 0, SEEK_SET);
  return read_to_end(file.get());
}

Trial run_once(const RunOptions& options, const std::string& input, bool is_bare) {
  const Fd streams[] = {memory_file("input", input), memory_file("output"), memory_file("errors")};
  const Fd result = memory_file("outcome");
  const auto before = file_times();
  ::usleep(10'000);  // file times tick coarsely
  const int status = reap(fork_child([&] {
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) ::dup2(streams[fd].get(), fd);
    if (is_bare) exec_bare(options.command);
    const RunOutcome outcome = run_command(options);
    write_all(result.get(), Message().add("level", name_of(outcome.level)).add("reason", outcome.reason).encode());
    exit_like(outcome.wait_status);
    return 0;
  }));
  const Message told = Message::decode(content_of(result));
  Trial trial{{{"exit status", std::to_string(shell_status(status))},
               {"standard output", content_of(streams[1])},
               {"standard error", content_of(streams[2])}},
              {parse_level(told.text("level")).value_or(Level::plain), told.text("reason"), status}};
  auto vanished = before;
  for (const auto& [path, time] : file_times()) {
    if (vanished.erase(path) == 0 || before.at(path) != time) trial.aspects["the file " + path] = summary_of_file(path);
  }
  for (const auto& [path, time] : vanished) trial.aspects["the file " + path] = "removed";
  return trial;
}

std::string aspect_of(const Aspects& aspects, const std::string& name) {
  return aspects.contains(name) ? aspects.at(name) : "not written";
}

Difference first_differing_line(const std::string& name, const std::string& bare, const std::string& ours) {
  if (!name.starts_with("standard")) return {name, bare, ours};
  const Strings one = split(bare, '\n');
  const Strings other = split(ours, '\n');
  const auto [first, second] = std::ranges::mismatch(one, other);
  return {fmt::format("{}, line {}", name, first - one.begin() + 1), first != one.end() ? *first : "(ends)",
          second != other.end() ? *second : "(ends)"};
}

}  // namespace

Verification verify(RunOptions options) {
  const Environment environment = Environment::current();
  find_program(options.command.front(), environment);
  options.must_outlive_command = true;
  options.inherited.insert(options.inherited.end(), {0, 1, 2});
  const std::set<int> distinct(options.inherited.begin(), options.inherited.end());
  options.inherited.assign(distinct.begin(), distinct.end());
  const std::string input = ::isatty(STDIN_FILENO) != 0 ? "" : read_to_end(STDIN_FILENO);

  run_once(options, input, false);  // observed, and it leaves behind whatever a first run leaves
  const Trial bare = run_once(options, input, true);
  gather_holdings(runtime_folder(environment), true);
  const Trial ours = run_once(options, input, false);
  Verification verification{ours.outcome};
  if (bare.aspects == ours.aspects) return verification;

  const Trial again = run_once(options, input, true);
  Aspects all = bare.aspects;
  all.insert(ours.aspects.begin(), ours.aspects.end());
  for (const auto& [name, unused] : all) {
    const std::string expected = aspect_of(bare.aspects, name);
    if (expected == aspect_of(ours.aspects, name)) continue;
    Difference& difference =
        verification.differences.emplace_back(first_differing_line(name, expected, aspect_of(ours.aspects, name)));
    difference.is_repeatable = expected == aspect_of(again.aspects, name);
  }
  return verification;
}

}  // namespace glowplug
