#include "probe/snapshot/mappings.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <utility>

namespace glowplug::snapshot {
namespace {

int digit_of(char letter) {
  if (letter >= '0' && letter <= '9') return letter - '0';
  return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

// Also passes the separator that follows.
std::uint64_t take_number(const char*& text, int base) {
  std::uint64_t number = 0;
  while (*text == ' ') ++text;
  for (; digit_of(*text) >= 0; ++text) number = number * base + digit_of(*text);
  if (*text != '\0') ++text;
  return number;
}

// "7f00-7f10 r-xp 00001000 fe:00 332383    /usr/lib/libc.so.6"
Mapping parse_heading(const char* text) {
  Mapping mapping;
  mapping.range.start = take_number(text, 16);
  mapping.range.end = take_number(text, 16);
  mapping.protection =
      (text[0] == 'r' ? PROT_READ : 0) | (text[1] == 'w' ? PROT_WRITE : 0) | (text[2] == 'x' ? PROT_EXEC : 0);
  mapping.marks = text[3] == 's' ? mark::shared : 0;
  text += 4;
  mapping.offset = take_number(text, 16);
  const unsigned driver = take_number(text, 16);
  mapping.device = makedev(driver, take_number(text, 16));
  mapping.inode = take_number(text, 10);
  while (*text == ' ') ++text;
  mapping.name = text;
  return mapping;
}

void parse_detail(std::string_view line, Mapping& mapping) {
  const auto bytes_of = [&](std::string_view key) -> std::uint64_t {
    if (!line.starts_with(key)) return 0;
    const char* text = line.data() + key.size();
    return take_number(text, 10) * 1024;
  };
  mapping.resident_bytes += bytes_of("Rss:") + bytes_of("Swap:") + bytes_of("Private_Hugetlb:");
  mapping.private_bytes += bytes_of("Anonymous:") + bytes_of("Swap:");
  if (!line.starts_with("VmFlags:")) return;
  const auto has = [&](const char* flag) { return line.find(flag) != std::string_view::npos; };
  static constexpr std::pair<const char*, std::uint16_t> marks[] = {
      {" nr", mark::no_reserve}, {" wf", mark::wipe_on_fork},  {" dc", mark::dont_fork}, {" dd", mark::dont_dump},
      {" hg", mark::huge_pages}, {" nh", mark::no_huge_pages}, {" dp", mark::droppable}};
  for (const auto& [flag, bit] : marks) mapping.marks |= has(flag) ? bit : 0;
  mapping.may_have_guards = has(" gu");
  mapping.is_device = has(" io") || has(" pf");
}

}  // namespace

// gVisor gives it no name.
bool Mapping::is_vdso() const {
  return range.start != 0 && range.start == ::getauxval(AT_SYSINFO_EHDR);
}

bool Mapping::is_kernels() const {
  return is_vdso() || name.starts_with("[v") || name.starts_with("[uprobes") || name == "[usertrap]";
}

MappingReader::MappingReader(Detail detail)
    : file_(kernel(SYS_openat, AT_FDCWD, detail == Detail::full ? "/proc/self/smaps" : "/proc/self/maps",
                   O_RDONLY | O_CLOEXEC)) {
  if (file_ < 0) error_ = errno;
}

MappingReader::~MappingReader() {
  if (file_ >= 0) kernel(SYS_close, file_);
}

char* MappingReader::peek_line() {
  while (line_ == nullptr && error_ == 0) {
    if (auto* newline = static_cast<char*>(std::memchr(text_ + start_, '\n', end_ - start_))) {
      *newline = '\0';
      line_ = text_ + std::exchange(start_, newline + 1 - text_);
      break;
    }
    std::memmove(text_, text_ + start_, end_ - start_);
    end_ -= std::exchange(start_, 0);
    if (end_ == sizeof text_) error_ = ENAMETOOLONG;
    const long got = kernel(SYS_read, file_, text_ + end_, sizeof text_ - end_);
    if (got < 0) error_ = errno;
    if (got <= 0) break;
    end_ += got;
  }
  return line_;
}

bool MappingReader::next(Mapping& mapping) {
  if (peek_line() == nullptr) return false;
  mapping = parse_heading(std::exchange(line_, nullptr));
  std::memcpy(name_, mapping.name.data(), mapping.name.size() + 1);
  mapping.name = {name_, mapping.name.size()};
  // Details start with a capital letter, and headings with a digit.
  while (peek_line() != nullptr && digit_of(*line_) < 0) parse_detail(std::exchange(line_, nullptr), mapping);
  return error_ == 0;
}

}  // namespace glowplug::snapshot
