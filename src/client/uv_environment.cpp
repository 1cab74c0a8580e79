#include "client/uv_environment.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"

namespace glowplug {
namespace {

constexpr int most_runs_at_once = 4;  // each name has a snapshot of its own
constexpr std::size_t most_environment_entries = 1000;
constexpr std::uintmax_t largest_environment_file = 64 << 10;

struct EnvironmentEntry {
  fs::file_type type;
  fs::perms permissions;
  std::string content;
  bool operator==(const EnvironmentEntry&) const = default;
};
using EnvironmentTree = std::map<fs::path, EnvironmentEntry>;

// Scripts name their environment. Any path is without this character, so it can stand for the name.
const std::string own_name(1, '\0');

std::string with_name(std::string text, const std::string& old, const std::string& name) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += name.size())
    text.replace(at, old.size(), name);
  return text;
}

// Nothing if more has been put there than uv does.
std::optional<EnvironmentTree> read_tree(const fs::path& root) {
  EnvironmentTree tree;
  for (fs::recursive_directory_iterator each(root); each != fs::recursive_directory_iterator(); ++each) {
    if (each->path().filename() == "__pycache__") {
      each.disable_recursion_pending();
      continue;
    }
    const fs::file_status status = each->symlink_status();
    const bool is_small = fs::is_regular_file(status) && each->file_size() <= largest_environment_file;
    const auto content = is_small                   ? try_read_file(*each)
                         : fs::is_symlink(status)   ? link_target(*each)
                         : fs::is_directory(status) ? std::optional<std::string>("")
                                                    : std::nullopt;
    if (!content || contains(*content, own_name) || tree.size() == most_environment_entries) return std::nullopt;
    tree[each->path().lexically_relative(root)] = {status.type(), status.permissions(),
                                                   with_name(*content, root.native(), own_name)};
  }
  return tree;
}

void write_tree(const EnvironmentTree& tree, const fs::path& root) {
  for (const auto& [name, entry] : tree) {
    const std::string content = with_name(entry.content, own_name, root.native());
    if (entry.type == fs::file_type::symlink) {
      fs::create_symlink(content, root / name);
      continue;
    }
    entry.type == fs::file_type::directory ? void(fs::create_directory(root / name)) : write_file(root / name, content);
    fs::permissions(root / name, entry.permissions);
  }
}

std::string digest_of_tree(const EnvironmentTree& tree) {
  Strings parts;
  for (const auto& [name, entry] : tree) parts.insert(parts.end(), {name, entry.content});
  return digest_of_parts(parts);
}

// In one step, since other programs of this run may be using the name.
bool replace_with_link(const fs::path& folder, const fs::path& target) {
  constexpr int exchange = 2;
  const fs::path link = folder.native() + "-link";
  fs::create_symlink(target, link);
  const bool is_done = ::syscall(SYS_renameat2, AT_FDCWD, link.c_str(), AT_FDCWD, folder.c_str(), exchange) == 0;
  std::error_code ignored;
  fs::remove_all(link, ignored);
  return is_done;
}

std::optional<std::string> move_environment(const fs::path& temporary) {
  const Fd lock(::open(temporary.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)) != 0) return std::nullopt;
  if (fs::is_symlink(temporary)) return link_target(temporary);
  const auto tree = read_tree(temporary);
  for (int number = 0; tree && number < most_runs_at_once; ++number) {
    // As long as uv's own names, since "#!" lines have a limit.
    const fs::path lasting = temporary.parent_path() / fmt::format("glow{:.5}{}", digest_of_tree(*tree), number);
    const fs::path user = lasting.native() + ".user";
    if (fs::exists(user)) continue;
    // Files that are as they should be stay, because a builder may be reading them.
    if (!fs::exists(lasting) || read_tree(lasting) != tree) {
      fs::remove_all(lasting);
      fs::create_directory(lasting, temporary);
      write_tree(*tree, lasting);
    }
    fs::remove(user);
    fs::create_symlink(temporary, user);
    return replace_with_link(temporary, lasting) ? std::optional(lasting.native()) : std::nullopt;
  }
  return std::nullopt;
}

constexpr std::string_view temporary_sign = "/builds-v0/.tmp";

}  // namespace

bool is_in_temporary_environment(const std::string& path) {
  return contains(path, temporary_sign);
}

void use_lasting_name(std::string& path, Strings& command, Environment& environment) {
  const std::string temporary = path.substr(0, path.find('/', path.find(temporary_sign) + temporary_sign.size()));
  // uv builds packages in such environments too, and those hold the packages themselves.
  if (!contains(try_read_file(temporary + "/pyvenv.cfg").value_or(""), "extends-environment")) return;
  std::optional<std::string> lasting;
  try {
    lasting = move_environment(temporary);
  } catch (const std::exception&) {
    return;
  }
  if (!lasting) return;
  Strings entries = environment.entries();
  for (std::string& entry : entries) entry = with_name(entry, temporary, *lasting);
  environment = Environment(std::move(entries));
  path = with_name(path, temporary, *lasting);
  command.front() = with_name(command.front(), temporary, *lasting);
}

}  // namespace glowplug
