#include "trace/process_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/text.hpp"

namespace glowplug::trace {
namespace {

constexpr std::size_t start_size = 1024;

std::string read_at(const Fd& file, std::uint64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::max<ssize_t>(::pread(file.get(), bytes.data(), count, static_cast<off_t>(offset)), 0));
  return bytes;
}

}  // namespace

Fd open_to_read(const std::string& path) {
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::string read_start(const Fd& file) {
  return read_at(file, 0, start_size);
}

std::string read_start(const std::string& path) {
  return read_start(open_to_read(path));
}

std::string command_of(int pid) {
  std::string line = read_start(fmt::format("/proc/{}/cmdline", pid));
  line.erase(line.find_last_not_of('\0') + 1);
  if (line.empty()) return "";
  Strings parts = split(line, '\0');
  if (!contains(parts.front(), " ")) parts.front() = fs::path(parts.front()).filename();
  std::string command = join(words(join(parts, " ")), " ");
  std::size_t longest = 100;
  if (command.size() <= longest) return command;
  while (longest > 0 && (command[longest] & 0xC0) == 0x80) --longest;
  return command.substr(0, longest) + "…";
}

std::vector<int> numbers_in_folder(const std::string& path) {
  std::vector<int> numbers;
  for (const std::string& name : list_folder(path)) {
    if (const auto number = parse_integer(name)) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

std::string ProcessMemory::bytes_at(std::uint64_t address, std::size_t count) {
  if (!file_) file_ = open_to_read(fmt::format("/proc/{}/mem", pid_));
  return read_at(file_, address, count);
}

std::string ProcessMemory::text_at(std::uint64_t address) {
  const std::string bytes = bytes_at(address, start_size);
  return bytes.substr(0, bytes.find('\0'));
}

}  // namespace glowplug::trace
