#include "snapshot/guards.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "base/fd.hpp"
#include "base/file_stamp.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/parallel.hpp"
#include "host/filesystems.hpp"
#include "host/library_resolution.hpp"
#include "host/machine.hpp"
#include "plan/harmless.hpp"

namespace glowplug {
namespace {

using Kind = FileStamp::Kind;

constexpr int most_threads = 48;

std::string_view path_of(const Guard& guard) {
  return std::string_view(guard.subject)
      .substr(0, guard.question >= Question::libraries ? guard.subject.find('\n') : std::string::npos);
}

std::string entries_where(const Environment& environment, const auto& is_wanted) {
  Strings found;
  for (const auto& entry : environment.entries()) {
    if (is_wanted(std::string_view(entry).substr(0, entry.find('=')))) found.push_back(entry);
  }
  std::ranges::sort(found);
  return join(found, "\n");
}

// A large file is a library. Its build id lies at its start, and its section table at its end.
std::string digest_of_content(const std::string& path, const FileStamp& stamp) {
  constexpr std::int64_t most_bytes = 1 << 20;
  if (stamp.size <= most_bytes) return digest(try_read_file(path).value_or("unreadable"));
  std::string end(4096, '\0');
  ::pread(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)).get(), end.data(), end.size(), stamp.size - std::ssize(end));
  return digest(fmt::format("{} {} {}{}", stamp.size, stamp.modified_ns / 1'000'000'000, first_bytes(path, 4096), end));
}

std::string as_distribution_name(std::string name) {
  std::ranges::replace(name, '-', '_');
  std::ranges::replace(name, '.', '_');
  return lowercase(name);
}

// An import finds plug-ins through these, but never a program for the shell.
std::string plug_ins_in(const fs::path& metadata) {
  std::string found;
  bool is_wanted = false;
  for (const auto& line : split(try_read_file(metadata / "entry_points.txt").value_or(""), '\n')) {
    if (line.starts_with('[')) is_wanted = !contains(line, "_scripts]");
    if (is_wanted) found += line;
  }
  return found;
}

// So installing something else changes nothing.
std::string digest_of_packages(const std::string& subject) {
  const Strings lines = split(subject, '\n');
  std::set<std::string> wanted;
  for (auto name = lines.begin() + 1; name != lines.end(); ++name) wanted.insert(as_distribution_name(*name));
  Strings found;
  for (const auto& name : list_folder(lines[0])) {
    const bool is_metadata = name.ends_with("-info");
    if (wanted.contains(as_distribution_name(name.substr(0, name.find(is_metadata ? '-' : '.')))) ||
        name.ends_with(".pth"))
      found.push_back(name);
    if (std::string plug_ins = is_metadata ? plug_ins_in(fs::path(lines[0]) / name) : ""; !plug_ins.empty())
      found.push_back(std::move(plug_ins));
  }
  return digest_of_parts(found);
}

std::string digest_of_libraries(const std::string& subject, const FileStamp& stamp, const fs::path& folder) {
  const Strings lines = split(subject, '\n');
  const auto is_wanted = [&](const std::string& name) {  // in any version
    return std::binary_search(lines.begin() + 1, lines.end(), name.substr(0, name.find(".so")));
  };
  Strings found;
  std::ranges::copy_if(list_folder(folder / lines[0]), std::back_inserter(found), is_wanted);
  for (const auto& [name, path] :
       parse_loader_cache(stamp.kind == Kind::file ? try_read_file(folder / lines[0]).value_or("") : "")) {
    if (is_wanted(name)) found.push_back(path);
  }
  return digest_of_parts(found);
}

// The kernel's files change while their times do not, and who may write a file is not in its stamp.
bool has_telling_stamp(const Guard& guard) {
  return guard.question != Question::permission && !guard.subject.starts_with("/proc/") &&
         !guard.subject.starts_with("/sys/") && !guard.subject.starts_with("/dev/");
}

std::string answer_about_path(const Guard& guard, const FileStamp& stamp, const fs::path& folder) {
  if (guard.question == Question::packages) return digest_of_packages(guard.subject);
  if (guard.question == Question::libraries) return digest_of_libraries(guard.subject, stamp, folder);
  if (guard.question == Question::permission)
    return ::access((folder / guard.subject).c_str(), W_OK) == 0 ? "yes" : "no";
  if (stamp.kind == Kind::missing || stamp.kind == Kind::other)
    return stamp.kind == Kind::missing ? "missing" : "special";
  if (guard.question == Question::listing) {
    Strings names = list_folder(folder / guard.subject);
    std::erase(names, "__pycache__");
    return digest_of_parts(names);
  }
  if (stamp.kind == Kind::folder) return "folder";
  if (guard.question == Question::content) return digest_of_content(folder / guard.subject, stamp);
  return has_telling_stamp(guard) ? fmt::format("{} {}", stamp.size, stamp.modified_ns / 1'000'000'000) : "file";
}

protocol::Fact fact_of(const Guard& guard) {
  return protocol::choice_named<protocol::Fact>(guard.subject).value_or(protocol::Fact::host_name);
}

std::string answer_about_run(const Guard& guard, const Invocation& invocation, const Environment& environment) {
  switch (guard.question) {
    case Question::variable:
      return entries_where(environment, [&](auto name) { return name == guard.subject; });
    case Question::variables_like:
      return entries_where(environment,
                           [part = lowercase(guard.subject)](auto name) { return contains(lowercase(name), part); });
    case Question::start_variables:
      return entries_where(environment, is_read_at_start);
    case Question::folder:
      return invocation.folder;
    case Question::terminal:
      return std::to_string((invocation.terminals >> parse_integer(guard.subject).value_or(0)) & 1);
    case Question::window:
      return invocation.window;
    case Question::script:
      return invocation.argv.front();
    case Question::arguments:
      return join(invocation.argv, "\n");
    default:
      return machine_fact(fact_of(guard), environment);
  }
}

std::string first_differing_name(const std::string& before, const std::string& now) {
  const Strings old_entries = split(before, '\n');
  const Strings new_entries = split(now, '\n');
  Strings differing;
  std::ranges::set_symmetric_difference(old_entries, new_entries, std::back_inserter(differing));
  std::erase_if(differing, [](const auto& entry) { return !contains(entry, "="); });
  return differing.empty() ? "a variable" : differing[0].substr(0, differing[0].find('='));
}

Reason reason_for(const Guard& guard, const std::string& answer) {
  switch (guard.question) {
    case Question::variable:
      return {ReasonId::variable_changed, guard.subject, guard.module};
    case Question::variables_like:
    case Question::start_variables:
      return {ReasonId::variable_changed, first_differing_name(guard.answer, answer), guard.module};
    case Question::packages:
      return {ReasonId::packages_changed, std::string(path_of(guard))};
    case Question::folder:
      return {ReasonId::folder_changed, "", guard.module};
    case Question::terminal:
    case Question::window:
      return {ReasonId::stream_changed, guard.subject, guard.module};
    case Question::script:
    case Question::arguments:
      return {ReasonId::arguments_changed, "", guard.module};
    case Question::machine:
      return {ReasonId::machine_changed, std::string(words_for(fact_of(guard))), guard.module};
    default:
      return {ReasonId::file_changed, std::string(path_of(guard)), guard.module};
  }
}

// Guards are sorted, so most are in the same folder as the one before, which the kernel then need not find again.
class Stamper {
 public:
  FileStamp stamp(std::string_view path) {
    const std::size_t slash = path.rfind('/');
    if (slash == std::string_view::npos || slash == 0 || slash + 1 == path.size())
      return FileStamp::of(std::string(path).c_str());
    if (path.substr(0, slash) != path_) {
      path_ = path.substr(0, slash);
      folder_.reset(::open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    }
    name_ = path.substr(slash + 1);
    return folder_ ? FileStamp::of(name_.c_str(), folder_.get()) : FileStamp();
  }

 private:
  std::string path_;
  std::string name_;
  Fd folder_;
};

// On a file server or a cold disk each look takes a round trip, so many must be under way at once.
template <typename Guards>
void for_each_path(Guards& guards, const std::string& folder, bool is_cold, const auto& action) {
  const bool is_slow = is_cold || std::ranges::any_of(guards, [](const Guard& guard) {
                         return guard.question == Question::packages && remote_filesystem(path_of(guard));
                       });
  const std::size_t share = is_slow ? 8 : 128;
  const int threads = is_slow ? most_threads : std::min({usable_cores(), 8, static_cast<int>(guards.size() / 300)});
  parallel_for((guards.size() + share - 1) / share, threads, [&](std::size_t part) {
    Stamper stamper;
    for (std::size_t index = part * share; index < std::min(guards.size(), (part + 1) * share); ++index) {
      if (!is_about_a_path(guards[index])) continue;
      const std::string_view path = path_of(guards[index]);
      action(index, path.starts_with('/') ? stamper.stamp(path) : stamper.stamp(folder + "/" + std::string(path)));
    }
  });
}

bool has_relative_entry(const std::string& list) {
  return !list.empty() &&
         !std::ranges::all_of(split(list, ':'), [](const auto& entry) { return entry.starts_with('/'); });
}

}  // namespace

std::vector<Guard> standing_guards(const Invocation& invocation) {
  std::vector<Guard> guards{{Question::start_variables}};
  for (const auto fact : {protocol::Fact::kind_of_cpu, protocol::Fact::stack_limit})  // libc goes by both
    guards.push_back({Question::machine, std::string(name_of(fact))});
  if (has_relative_entry(Environment(invocation.environment).text("PYTHONPATH"))) guards.push_back({Question::folder});
  return guards;
}

std::optional<std::string> answer_all(std::vector<Guard>& guards, const Invocation& invocation, std::int64_t began_ns) {
  const Environment environment(invocation.environment);
  std::ranges::stable_sort(guards, {}, [](const Guard& guard) {
    return is_about_a_path(guard) ? fs::path(path_of(guard)).parent_path().native() : "";
  });
  for (Guard& guard : guards) {
    if (!is_about_a_path(guard)) guard.answer = answer_about_run(guard, invocation, environment);
  }
  std::atomic<const Guard*> restless = nullptr;
  for_each_path(guards, invocation.folder, false, [&](std::size_t index, const FileStamp& stamp) {
    Guard& guard = guards[index];
    guard.answer = answer_about_path(guard, stamp, invocation.folder);
    if (!has_telling_stamp(guard)) return;
    if (!stamp.was_changed_since(wall_clock_ns())) guard.stamp = stamp.text();
    // The builder itself adds folders of bytecode.
    if (stamp.kind == Kind::file && stamp.was_changed_since(began_ns)) restless = &guard;
  });
  return restless != nullptr ? std::optional(restless.load()->subject) : std::nullopt;
}

std::optional<Reason> first_broken(const std::vector<Guard>& guards, const Invocation& invocation) {
  auto broken = first_broken_by_run(guards, invocation);
  return broken ? broken : first_broken_by_files(guards, invocation);
}

std::optional<Reason> first_broken_by_run(const std::vector<Guard>& guards, const Invocation& invocation) {
  const Environment environment(invocation.environment);
  for (const Guard& guard : guards) {
    if (is_about_a_path(guard)) continue;
    if (const std::string answer = answer_about_run(guard, invocation, environment); answer != guard.answer)
      return reason_for(guard, answer);
  }
  return std::nullopt;
}

std::optional<Reason> first_broken_by_files(const std::vector<Guard>& guards, const Invocation& invocation,
                                            bool is_cold, std::string* vouched) {
  std::vector<std::optional<FileStamp>> changed(guards.size());
  for_each_path(guards, invocation.folder, is_cold, [&](std::size_t index, const FileStamp& stamp) {
    if (stamp.text() != guards[index].stamp) changed[index] = stamp;
  });
  std::vector<std::size_t> doubted;
  Strings stamps;
  const std::int64_t now_ns = wall_clock_ns();
  const auto is_told = [&](std::size_t index) {
    return has_telling_stamp(guards[index]) && guards[index].subject.starts_with('/') &&
           !changed[index]->was_changed_since(now_ns);
  };
  for (std::size_t index = 0; index < guards.size(); ++index) {
    if (changed[index]) doubted.push_back(index);
    if (changed[index] && is_told(index)) stamps.push_back(fmt::format("{} {}", index, changed[index]->text()));
  }
  const std::string seen = stamps.empty() ? "" : digest_of_parts(stamps);
  if (vouched != nullptr && *vouched == seen) std::erase_if(doubted, is_told);
  std::atomic<const Guard*> broken = nullptr;
  const int threads = is_cold ? most_threads : std::min({usable_cores(), 8, static_cast<int>(doubted.size() / 50)});
  parallel_for(doubted.size(), threads, [&](std::size_t at) {
    const Guard& guard = guards[doubted[at]];
    if (broken == nullptr && answer_about_path(guard, *changed[doubted[at]], invocation.folder) != guard.answer)
      broken = &guard;
  });
  if (broken != nullptr) return reason_for(*broken, "");
  if (vouched != nullptr) *vouched = seen;
  return std::nullopt;
}

}  // namespace glowplug
