#pragma once

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));  // NOLINT(bugprone-reserved-identifier)

// Which programs can take the follower without a complaint from the loader, and without leaving its variables in
// sight. It uses libc alone, so that glowplug and the libraries share it, and allocates nothing.
namespace glowplug::hosts {

inline std::string_view name_in(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

// With no loader they cannot hide the follower, but they pass it on to the program that they start, which does.
inline bool is_static_launcher(std::string_view name) {
  return name == "uv" || name == "uvx" || name == "pixi" || name == "micromamba";
}

// A sanitizer's runtime refuses to come after another library.
inline bool suits_its_libraries(int file, std::span<const ElfW(Phdr)> segments, const ElfW(Phdr) & dynamic) {
  ElfW(Dyn) buffer[128];
  const ssize_t size = ::pread(file, buffer, std::min<std::size_t>(sizeof buffer, dynamic.p_filesz),
                               static_cast<off_t>(dynamic.p_offset));
  const std::span entries(buffer, size > 0 ? size / sizeof *buffer : 0);
  const auto table = std::ranges::find(entries, DT_STRTAB, &ElfW(Dyn)::d_tag);
  if (table == entries.end()) return false;
  const auto holder = std::ranges::find_if(segments, [&](const auto& each) {
    return each.p_type == PT_LOAD && table->d_un.d_ptr - each.p_vaddr < each.p_filesz;
  });
  bool has_glibc = false;
  for (const auto& entry : entries) {
    if (entry.d_tag != DT_NEEDED || holder == segments.end()) continue;
    char text[16] = {};
    const auto at = static_cast<off_t>(table->d_un.d_ptr - holder->p_vaddr + holder->p_offset + entry.d_un.d_val);
    const std::string_view name = ::pread(file, text, sizeof text - 1, at) > 0 ? text : "";
    for (const char* runtime : {"libasan", "libtsan", "libhwasan", "libclang_rt"}) {
      if (name.starts_with(runtime)) return false;
    }
    has_glibc |= name == "libc.so.6";
  }
  return has_glibc;
}

inline bool is_suitable_program(int file, const ElfW(Ehdr) & header, std::string_view name) {
  const bool is_like_us =
      std::memcmp(header.e_ident, __ehdr_start.e_ident, EI_VERSION) == 0 && header.e_machine == __ehdr_start.e_machine;
  if (!is_like_us || ::fgetxattr(file, "security.capability", nullptr, 0) >= 0) return false;
  ElfW(Phdr) buffer[24];
  const ssize_t size = ::pread(file, buffer, std::min(sizeof buffer, header.e_phnum * sizeof *buffer),
                               static_cast<off_t>(header.e_phoff));
  const std::span<const ElfW(Phdr)> segments(buffer, size > 0 ? size / sizeof *buffer : 0);
  if (std::ranges::count(segments, PT_INTERP, &ElfW(Phdr)::p_type) == 0) return is_static_launcher(name);
  const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &ElfW(Phdr)::p_type);
  return dynamic != segments.end() && suits_its_libraries(file, segments, *dynamic);
}

// It follows "#!" lines as the kernel does.
inline bool can_take_follower(const char* path, int scripts_left = 4) {
  struct stat status{};
  if (::stat(path, &status) != 0 || !S_ISREG(status.st_mode) || (status.st_mode & (S_ISUID | S_ISGID)) != 0)
    return false;
  const int file = ::open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  char start[256] = {};
  ElfW(Ehdr) header{};
  if (::pread(file, start, sizeof start - 1, 0) > 0) std::memcpy(&header, start, sizeof header);
  const bool is_suitable = is_suitable_program(file, header, name_in(path));
  ::close(file);
  if (start[0] != '#' || start[1] != '!') return is_suitable;
  char* interpreter = start + 2 + std::strspn(start + 2, " \t");
  interpreter[std::strcspn(interpreter, " \t\n")] = '\0';
  return scripts_left > 0 && can_take_follower(interpreter, scripts_left - 1);
}

}  // namespace glowplug::hosts
