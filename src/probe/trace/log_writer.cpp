#include "probe/trace/log_writer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "probe/trace/hooking.hpp"

namespace glowplug::probe {
namespace {

Log* map_log() {
  const KeepErrno kept;
  const char* setting = std::getenv(log_variable);
  if (setting == nullptr) return nullptr;
  char* rest = nullptr;
  const std::uint64_t token = std::strtoull(setting, &rest, 10);
  // A process may outlive the trace, and the path may then name anything.
  struct stat status{};
  if (*rest != ':' || ::stat(rest + 1, &status) != 0 || status.st_size != sizeof(Log)) return nullptr;
  const int file = ::open(rest + 1, O_RDWR | O_CLOEXEC);
  void* memory = ::mmap(nullptr, sizeof(Log), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (file >= 0) ::close(file);
  if (memory == MAP_FAILED) return nullptr;
  auto* log = static_cast<Log*>(memory);
  if (log->version == log_version && log->token == token) return log;
  ::munmap(memory, sizeof(Log));
  return nullptr;
}

std::uint32_t hash_of(std::string_view text) {
  std::uint32_t hash = 2166136261;
  for (const unsigned char letter : text) hash = (hash ^ letter) * 16777619;
  return hash;
}

}  // namespace

Log* shared_log() {
  static bool has_tried = false;
  static Log* log = nullptr;
  if (!has_tried && environ != nullptr) {
    has_tried = true;
    log = map_log();
  }
  return log;
}

TextId store_text(std::string_view text) {
  Log* log = shared_log();
  if (log == nullptr || text.empty()) return 0;
  const std::uint32_t hash = hash_of(text);
  std::atomic<TextId>* entry = nullptr;
  for (std::uint32_t tries = 0; tries < 16; ++tries) {
    entry = &log->text_by_hash[(hash + tries) % log->text_by_hash.size()];
    const TextId known = *entry % log->text.size();
    if (known == 0) break;
    if (&log->text[known] == text) return known;
  }
  if (log->text_used + text.size() >= log->text.size()) return 0;
  const TextId place = log->text_used.fetch_add(text.size() + 1);
  if (place + text.size() >= log->text.size()) return 0;
  std::memcpy(&log->text[place], text.data(), text.size());
  *entry = place;
  return place;
}

Record* new_record() {
  Log* log = shared_log();
  if (log == nullptr || log->records_used >= log->records.size()) return nullptr;
  const std::uint32_t index = log->records_used++;
  return index < log->records.size() ? &log->records[index] : nullptr;
}

Record* add_mark(Event event, int pid, std::string_view name, int status, std::uint64_t time) {
  Record* record = new_record();
  if (record == nullptr) return nullptr;
  record->event = event;
  record->pid = record->thread = pid;
  record->name = store_text(name);
  record->status = status;
  record->end_ns = time;
  record->start_ns = time;
  return record;
}

}  // namespace glowplug::probe
