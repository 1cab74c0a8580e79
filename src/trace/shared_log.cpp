#include "trace/shared_log.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>

#include "base/error.hpp"
#include "base/files.hpp"
#include "trace/preload.hpp"

namespace glowplug::trace {

SharedLog::SharedLog() : file_(memory_file("glowplug-trace")), folder_(link_target("/proc/self/cwd") + "/") {
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(probe::Log)) {
    throw Error(
        fmt::format("the trace's log needs {} MiB, more than `ulimit -f` allows", (sizeof(probe::Log) >> 20) + 1));
  }
  if (::ftruncate(file_.get(), sizeof(probe::Log)) != 0) throw errno_error("cannot make the trace's log");
  void* memory = ::mmap(nullptr, sizeof(probe::Log), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED) throw errno_error("cannot map the trace's log");
  log_ = static_cast<probe::Log*>(memory);
  log_->version = probe::log_version;
  log_->token = probe::monotonic_ns();
  log_->wants_calls = ::access("/proc/self/syscall", F_OK) != 0;
  log_->text_used = 1;
}

SharedLog::~SharedLog() {
  ::munmap(log_, sizeof(probe::Log));
}

void SharedLog::announce_in(Environment& environment) const {
  environment.set(probe::log_variable, fmt::format("{}:{}", log_->token, path_for_others(file_)));
}

std::set<ThreadId> SharedLog::active_threads(const std::map<int, double>& process_ends) {
  for (const std::size_t used = records_used(); scanned_ < used; ++scanned_) {
    watched_.push_back(&log_->records[scanned_]);
  }
  std::erase_if(watched_, [&](const probe::Record* record) {
    if (process_ends.contains(record->pid)) return true;
    if (record->end_ns == 0) return false;
    return !is_mark(record->event) || is_remark(record->event);
  });
  std::set<ThreadId> threads;
  for (const probe::Record* record : watched_) {
    if (record->start_ns != 0) threads.emplace(record->pid, record->thread);
  }
  return threads;
}

std::vector<Entry> SharedLog::current_entries(double now_s) const {
  std::vector<Entry> entries;
  for (const probe::Record* record : watched_) add_entry(*record, now_s, entries);
  return entries;
}

std::vector<Entry> SharedLog::all_entries(double end_s) const {
  std::vector<Entry> entries;
  entries.reserve(records_used());
  for (std::size_t index = 0; index < records_used(); ++index) add_entry(log_->records[index], end_s, entries);
  return entries;
}

bool SharedLog::is_full() const {
  return records_used() == log_->records.size();
}

const probe::ThreadNotes* SharedLog::notes_of(int thread) const {
  for (std::size_t tries = 0; tries < probe::note_places_tried; ++tries) {
    const probe::ThreadNotes& notes = log_->threads[(thread + tries) % log_->threads.size()];
    if (notes.thread == thread) return &notes;
  }
  return nullptr;
}

double SharedLog::seconds_at(std::uint64_t ns) const {
  return ns > origin_ns_ ? static_cast<double>(ns - origin_ns_) / 1e9 : 0;
}

std::size_t SharedLog::records_used() const {
  return std::min<std::size_t>(log_->records_used, log_->records.size());
}

std::string SharedLog::text(probe::TextId id) const {
  if (id >= log_->text.size()) return "";
  constexpr std::size_t longest = 4096;
  return {&log_->text[id], ::strnlen(&log_->text[id], std::min(longest, log_->text.size() - id))};
}

void SharedLog::add_entry(const probe::Record& record, double end_s, std::vector<Entry>& entries) const {
  const std::uint64_t start_ns = record.start_ns;
  const std::uint64_t end_ns = record.end_ns;
  const Event event = record.event;
  if (start_ns == 0 || seconds_at(start_ns) > end_s || event > Event::library_loaded) return;
  Entry entry{.event = event,
              .pid = record.pid,
              .thread = record.thread,
              .start_s = seconds_at(start_ns),
              .name = text(record.name),
              .detail = text(record.detail),
              .where = text(record.file),
              .status = record.status,
              .is_open = end_ns == 0};
  entry.end_s = entry.is_open ? end_s : std::clamp(seconds_at(end_ns), entry.start_s, end_s);
  if (record.line != 0) {
    if (entry.where.starts_with(folder_)) entry.where.erase(0, folder_.size());
    entry.where = fmt::format("{}{}:{}", record.line_is_borrowed ? "after " : "", entry.where, record.line);
  }
  entries.push_back(std::move(entry));
}

}  // namespace glowplug::trace
