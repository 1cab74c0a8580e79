#include "client/srun.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "host/filesystems.hpp"

namespace glowplug {
namespace {

constexpr std::string_view letters_with_values = "ACGJLNScdeimnopqrtwx";
constexpr std::string_view letters_without = "KOQXklsuv";
constexpr std::string_view options_with_values =
    " account comment constraint cores-per-socket cpu-bind cpus-per-gpu cpus-per-task dependency distribution error "
    "exclude gpu-bind gpus gpus-per-node gpus-per-task gres gres-flags hint input job-name jobid mail-type mail-user "
    "mem mem-bind mem-per-cpu mem-per-gpu mpi nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node "
    "open-mode output partition qos reservation signal threads-per-core time time-min wait ";
// Some may have a value, but only after "=".
constexpr std::string_view options_without =
    " exact exclusive kill-on-bad-exit label no-kill overcommit overlap oversubscribe pty quiet unbuffered verbose ";

// How many words the option takes, or 0 if that is not known.
std::size_t width_of_option(const std::string& word) {
  if (!word.starts_with("--")) {
    if (word.size() > 1 && contains(letters_with_values, word.substr(1, 1))) return word.size() > 2 ? 1 : 2;
    return word.size() == 2 && contains(letters_without, word.substr(1)) ? 1 : 0;
  }
  const std::string name = " " + word.substr(2, word.find('=') - 2) + " ";
  if (contains(options_with_values, name)) return contains(word, "=") ? 1 : 2;
  return contains(options_without, name) ? 1 : 0;
}

bool is_wherever(const fs::path& glowplug, const fs::path& program, const Environment& environment) {
  const std::string node = environment.text("SLURMD_NODENAME");
  if (!node.empty() && node == environment.text("SLURM_JOB_NODELIST")) return true;
  if (real_path(program.parent_path()) == glowplug.parent_path()) return true;
  struct stat ours{};
  struct stat theirs{};
  return ::stat(glowplug.c_str(), &ours) == 0 && ::stat(program.parent_path().c_str(), &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && remote_filesystem(glowplug);
}

// srun looks in the current folder too, and gives a program its whole path for a name.
std::optional<fs::path> program_on_nodes(const std::string& name, const Environment& environment) {
  std::error_code ignored;
  if (!name.starts_with('/') && (contains(name, "/") || fs::exists(name, ignored))) return std::nullopt;
  try {
    const fs::path path = find_program(name, environment);
    return path.is_absolute() ? std::optional(path) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Where srun's own options end. Nothing if one is unknown, or changes where the command is looked for.
std::optional<std::size_t> place_of_sruns_command(const Strings& words) {
  std::size_t place = 1;
  while (place < words.size() && words[place].starts_with('-') && words[place] != "--") {
    if (width_of_option(words[place]) == 0) return std::nullopt;
    place += width_of_option(words[place]);
  }
  if (place < words.size() && words[place] == "--") ++place;
  const bool has_several_commands = std::ranges::count(words, ":") > 0;
  return place < words.size() && !has_several_commands ? std::optional(place) : std::nullopt;
}

}  // namespace

std::optional<Strings> srun_through_glowplug(const Strings& words, std::optional<Level> level,
                                             const Environment& environment) {
  const auto place = place_of_sruns_command(words);
  const auto program = place ? program_on_nodes(words[*place], environment) : std::nullopt;
  const bool is_other_world = environment.get("SLURM_EXPORT_ENV").value_or("ALL") != "ALL" ||
                              environment.get("SLURM_BCAST") || environment.get("SLURM_CONTAINER");
  const fs::path glowplug = link_target("/proc/self/exe");
  if (!program || is_other_world || program->filename() == "glowplug" || !is_wherever(glowplug, *program, environment))
    return std::nullopt;
  const auto command = words.begin() + static_cast<std::ptrdiff_t>(*place);
  Strings result{words.front()};
  // A new job is named after its program. The user's own option comes later, and so wins.
  if (!environment.get("SLURM_JOB_NAME")) result.push_back("--job-name=" + program->filename().native());
  result.insert(result.end(), words.begin() + 1, command);
  result.insert(result.end(), {glowplug, "run"});
  if (level) result.push_back("--level=" + std::string(name_of(*level)));
  result.insert(result.end(), {"--", *program});
  result.insert(result.end(), command + 1, words.end());
  return result;
}

}  // namespace glowplug
