#include "profile/read_ahead.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "host/filesystems.hpp"
#include "host/library_resolution.hpp"
#include "profile/library_use.hpp"
#include "profile/pack.hpp"
#include "profile/page_cache.hpp"

namespace glowplug {
namespace {

// Most of a larger library is code that a start never touches.
constexpr std::uint64_t largest_whole_library = 4 << 20;
constexpr std::uint64_t most_bytes_of_a_module = 32 << 20;
constexpr std::uint64_t most_bytes_of_data = 1 << 20;

// Python reads a module's bytecode, if there is any, in place of its source.
Strings bytecode_of(const fs::path& source) {
  const fs::path folder = source.parent_path() / "__pycache__";
  const std::string stem = source.stem().string() + ".";
  constexpr std::string_view versioned = "/python3.";
  if (const auto at = source.native().rfind(versioned); at != std::string::npos) {
    const std::string minor = split(source.native().substr(at + versioned.size()), '/').front();
    if (parse_integer(minor)) return {folder / (stem + "cpython-3" + minor + ".pyc")};
  }
  Strings found;
  for (const auto& name : list_folder(folder)) {
    if (name.starts_with(stem) && !contains(name, ".opt-")) found.push_back(folder / name);
  }
  return found;
}

Fd open_what_is_read_for(const std::string& path) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  for (const auto& bytecode : path.ends_with(".py") ? bytecode_of(path) : Strings()) {
    if (Fd file(::open(bytecode.c_str(), flags)); file) return file;
  }
  return Fd(::open(path.c_str(), flags));
}

bool is_read_by_loader(const ElfSection& section) {
  constexpr std::string_view starts[] = {".hash", ".gnu.hash", ".gnu.version", ".dyn",  ".rel",
                                         ".plt",  ".got",      ".init",        ".data", ".tdata"};
  return std::ranges::any_of(starts, [&](auto start) { return section.name.starts_with(start); });
}

// For want of a record: the tables that the loader reads, and the code of the constructors that it calls.
std::vector<Extent> parts_loaded(const std::string& path) {
  FileSource library(path);
  if (library.size() <= largest_whole_library) return {{0, library.size()}};
  std::vector<Extent> parts;
  for (const ElfSection& section : read_elf_sections(library, read_elf_header(library))) {
    if (is_read_by_loader(section)) parts.push_back(section.extent);
    if (section.name != ".init_array") continue;
    const std::string_view table = library.read(section.extent, "constructors").text();
    for (std::size_t at = 0; at + sizeof(std::uint64_t) <= table.size(); at += sizeof(std::uint64_t)) {
      std::uint64_t address = 0;  // for code in a library, as good as its place in the file
      std::memcpy(&address, table.data() + at, sizeof address);
      if (address < library.size()) parts.push_back({address / read_ahead_piece * read_ahead_piece, read_ahead_piece});
    }
  }
  return parts;
}

// Python's own rule: flags, and then the source's time and size.
bool is_bytecode_for(std::string_view bytecode, const struct stat& source) {
  std::array<std::uint32_t, 4> header{};
  bytecode.copy(reinterpret_cast<char*>(header.data()), sizeof header);
  constexpr std::uint32_t unchecked_hash = 1;
  return header[1] == unchecked_hash || (header[1] == 0 && header[2] == static_cast<std::uint32_t>(source.st_mtime) &&
                                         header[3] == static_cast<std::uint32_t>(source.st_size));
}

class Fetcher {
 public:
  Fetcher(const Profile& profile, PackWriter* pack) : profile_(profile), pack_(pack) {
    search_.open = [this, open = search_.open](const std::string& path) { return linkage_of(path, open); };
  }

  void run() {
    parallel_for(profile_.files.size(), requests_in_flight, [&](std::size_t index) {
      try {
        fetch(profile_.files[index]);
      } catch (const Error&) {
        return;  // the program will meet the same fault, and say so
      }
    });
  }

 private:
  void fetch(const fs::path& path) {
    if (path.extension() == ".py") return fetch_module(path);
    if (is_library_name(path.native())) {
      // An extension module is searched for like any other.
      if (!path.filename().native().starts_with("lib")) list_once(path.parent_path());
      return fetch_library(open_library(path, search_));
    }
    struct stat status{};
    if (const Fd file = open_ordinary(path, status)) {
      const std::vector<Extent> parts = used_parts(profile_, path, status.st_size);
      fetch_parts(file.get(), parts.empty() ? std::vector<Extent>{{0, most_bytes_of_data}} : parts, status.st_size);
    }
  }

  static Fd open_ordinary(const std::string& path, struct stat& status) {
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
    Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) ? std::move(file) : Fd();
  }

  void fetch_module(const fs::path& source) {
    const Strings bytecode = bytecode_of(source);
    if (source.filename() == "__init__.py" && !bytecode.empty()) look_for_native_package(source, bytecode.front());
    list_once(source.parent_path());
    struct stat status{};
    if (::stat(source.c_str(), &status) != 0) return;
    const auto is_current = [&](const std::string& path) {
      const auto content = read_whole(path);
      return content && is_bytecode_for(*content, status);
    };
    if (std::ranges::count_if(bytecode, is_current) == 0 && read_whole(source)) ::stat(source.c_str(), &status);
  }

  // Python asks for these before it takes __init__.py, and the kernel remembers that they are missing.
  static void look_for_native_package(const fs::path& source, const fs::path& bytecode) {
    const std::string processor = elf_machine::host == elf_machine::x86_64 ? "x86_64" : "aarch64";
    for (const auto& stem :
         Strings{bytecode.stem().native() + "-" + processor + "-linux-gnu", "__init__.abi3", "__init__"})
      std::ignore = ::access((source.parent_path() / (stem + ".so")).c_str(), F_OK);
  }

  std::optional<std::string> read_whole(const std::string& path) {
    struct stat status{};
    const Fd file = open_ordinary(path, status);
    if (!file || std::cmp_greater(status.st_size, most_bytes_of_a_module)) return std::nullopt;
    std::string content(status.st_size, '\0');
    if (::read(file.get(), content.data(), content.size()) != status.st_size) return std::nullopt;
    if (pack_ != nullptr) pack_->add(path, status, content);
    return content;
  }

  void list_once(const fs::path& folder) {
    struct stat status{};
    if (!is_first_visit(folder) || ::stat(folder.c_str(), &status) != 0) return;
    std::string names;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
      names.append(entry->path().filename()).append(1, '\0');
    if (pack_ != nullptr && !error) pack_->add(folder, status, names);
    ::stat(folder.c_str(), &status);  // as after any read
  }

  bool is_first_visit(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return visited_.insert(name).second;
  }

  // Many paths lead to one library, and each open is a request.
  struct KnownLibrary {
    std::once_flag linkage_read;
    std::optional<Linkage> linkage;
    std::atomic<bool> is_fetched;
  };

  KnownLibrary* known_library(const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    return &libraries_[{status.st_dev, status.st_ino}];
  }

  std::optional<Linkage> linkage_of(const std::string& path, const decltype(LibrarySearch::open)& open) {
    KnownLibrary* known = known_library(path);
    if (known == nullptr) return std::nullopt;
    std::call_once(known->linkage_read, [&] { known->linkage = open(path); });
    return known->linkage;
  }

  // Searching for what it needs, as the loader will, also teaches the kernel where those libraries are not.
  void fetch_library(const Library& library) {
    KnownLibrary* known = known_library(library.path);
    if (known == nullptr || known->is_fetched.exchange(true)) return;
    Strings needed;
    std::ranges::copy_if(library.linkage.needed, std::back_inserter(needed),
                         [&](const auto& name) { return is_first_visit(name); });
    parallel_for(needed.size() + 1, requests_in_flight, [&](std::size_t index) {
      try {
        if (index == 0) return fetch_parts_of_library(library.path);
        fetch_library(resolve_library(needed[index - 1], library, search_));
      } catch (const Error&) {
        return;
      }
    });
  }

  void fetch_parts_of_library(const std::string& path) {
    struct stat status{};
    const Fd file = open_ordinary(path, status);
    if (!file) return;
    std::vector<Extent> parts = used_parts(profile_, path, status.st_size);
    if (parts.empty()) parts = parts_loaded(path);
    fetch_parts(file.get(), parts, status.st_size);
  }

  const Profile& profile_;
  PackWriter* pack_;
  LibrarySearch search_ = LibrarySearch::of_this_machine(Environment::current());
  std::mutex mutex_;
  std::set<std::string> visited_;  // folders by path, libraries by name
  std::map<std::pair<dev_t, ino_t>, KnownLibrary> libraries_;
};

bool is_start_cached(const std::string& path) {
  return is_cached(open_what_is_read_for(path).get(), 0);
}

// From the end, since the program is already reading the first.
Strings sample_of_modules(const Strings& files) {
  Strings modules;
  std::ranges::copy_if(files, std::back_inserter(modules), [](const auto& path) { return path.ends_with(".py"); });
  const Strings& all = modules.empty() ? files : modules;
  const std::size_t count = std::min<std::size_t>(8, all.size());
  Strings sample;
  for (std::size_t index = 0; index < count; ++index)
    sample.push_back(all[all.size() - 1 - index * all.size() / count]);
  return sample;
}

bool seem_cached(const Strings& files) {
  return std::ranges::all_of(sample_of_modules(files), is_start_cached);
}

// By a sample of the modules.
bool seem_remote(const Strings& files) {
  return std::ranges::any_of(sample_of_modules(files),
                             [](const auto& path) { return remote_filesystem(path).has_value(); });
}

}  // namespace

bool is_library_name(std::string_view path) {
  const auto at = path.rfind(".so");
  return at != std::string_view::npos && path.find_first_not_of("0123456789.", at + 3) == std::string_view::npos;
}

void fetch_files(const Profile& profile) {
  Fetcher(profile, nullptr).run();
}

void read_ahead(const Profile& profile, const std::string& pack_address) {
  PackWriter pack(pack_address);
  if (seem_remote(profile.files)) return Fetcher(profile, &pack).run();
  if (!seem_cached(profile.files)) fetch_files(profile);
}

}  // namespace glowplug
