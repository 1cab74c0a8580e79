#include "probe/python/journal.hpp"

#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <cstring>

#include "probe/python/module.hpp"
#include "probe/python/protocol.hpp"

namespace glowplug::probe {
namespace {

using protocol::JournalHeader;

JournalHeader* shared_log = nullptr;
JournalHeader* notes = nullptr;
std::atomic<bool> taking_notes = false;
constexpr std::size_t capacity = protocol::journal_bytes - sizeof(JournalHeader);

void write_entry(JournalHeader* log, std::string_view key, std::string_view value, const char* second_value) {
  const std::string_view second = second_value != nullptr ? second_value : "";
  const std::size_t size = key.size() + 1 + value.size() + (second_value != nullptr ? 1 + second.size() : 0) + 1;
  if (log == nullptr || log->used > capacity) return;
  const std::size_t start = log->used.fetch_add(size);
  if (start + size > capacity) return;
  char* cursor = reinterpret_cast<char*>(log + 1) + start;
  const auto put = [&](std::string_view text) {
    cursor = static_cast<char*>(::mempcpy(cursor, text.data(), text.size()));
  };
  put(key);
  put("=");
  put(value);
  if (second_value != nullptr) put("=");
  put(second);
  *cursor = '\0';
}

PyObject* open_journal_for_agent(PyObject*, PyObject* arguments) {
  int id = 0;
  if (PyArg_ParseTuple(arguments, "i", &id) == 0) return nullptr;
  open_journal(id);
  return none();
}

PyObject* journal_for_agent(PyObject*, PyObject* arguments) {
  const char *key, *value;
  if (PyArg_ParseTuple(arguments, "sy", &key, &value) == 0) return nullptr;
  journal(key, value);
  return none();
}

PyObject* read_journal(PyObject*, PyObject*) {
  if (shared_log == nullptr) return bytes({});
  return bytes({reinterpret_cast<char*>(shared_log + 1), std::min<std::size_t>(shared_log->used, capacity)});
}

PyObject* take_notes(PyObject*, PyObject* arguments) {
  int go_on = 0;
  if (PyArg_ParseTuple(arguments, "p", &go_on) == 0) return nullptr;
  if (notes == nullptr) {
    void* memory = ::mmap(nullptr, protocol::journal_bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return os_error();
    notes = static_cast<JournalHeader*>(memory);
  }
  taking_notes = go_on != 0;
  const std::size_t used = notes->used.exchange(0);
  return bytes(used > capacity ? std::string_view("overflow=\0", 10)
                               : std::string_view(reinterpret_cast<char*>(notes + 1), used));
}

}  // namespace

void open_journal(int id) {
  void* memory = ::shmat(id, nullptr, 0);
  shared_log = memory != reinterpret_cast<void*>(-1) ? static_cast<JournalHeader*>(memory) : nullptr;
}

void journal(std::string_view key, std::string_view value) {
  write_entry(shared_log, key, value, nullptr);
}

bool is_taking_notes() {
  return taking_notes.load(std::memory_order_relaxed);
}

void note(std::string_view key, std::string_view value, const char* second_value) {
  if (is_taking_notes()) write_entry(notes, key, value, second_value);
}

void add_journal(PyObject* module) {
  define(module, "open_journal", open_journal_for_agent);
  define(module, "journal", journal_for_agent);
  define(module, "read_journal", read_journal);
  define(module, "take_notes", take_notes);
}

}  // namespace glowplug::probe
