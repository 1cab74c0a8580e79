#include "probe/python/journal.hpp"

#include <sys/mman.h>
#include <sys/shm.h>

#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

using protocol::JournalHeader;

JournalHeader* shared_log = nullptr;
JournalHeader* notes = nullptr;
std::atomic<bool> is_taking_notes = false;

PyObject* open_journal(PyObject*, PyObject* arguments) {
  int id = 0;
  if (PyArg_ParseTuple(arguments, "i", &id) == 0) return nullptr;
  void* memory = ::shmat(id, nullptr, 0);
  shared_log = memory != reinterpret_cast<void*>(-1) ? static_cast<JournalHeader*>(memory) : nullptr;
  return none();
}

PyObject* journal_for_agent(PyObject*, PyObject* arguments) {
  const std::string_view event = view(PyTuple_GetItem(arguments, 0));
  if (shared_log != nullptr)
    shared_log->add(event.size(), [&](char* place) { std::memcpy(place, event.data(), event.size()); });
  return none();
}

PyObject* take_notes(PyObject*, PyObject* arguments) {
  int go_on = 0;
  if (PyArg_ParseTuple(arguments, "p", &go_on) == 0) return nullptr;
  if (notes == nullptr && !begin_notes()) return os_error();
  is_taking_notes = go_on != 0;
  if (notes->used > JournalHeader::capacity) {
    notes->used = 0;
    add_entry(notes, entry::Obstructed{"it asks too much of the system"});
  }
  PyObject* taken = PyList_New(0);
  notes->for_each([&](std::string_view each) { append(taken, bytes(each)); });
  notes->used = 0;
  return taken;
}

}  // namespace

bool begin_notes() {
  void* memory = ::mmap(nullptr, protocol::journal_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return false;
  notes = static_cast<JournalHeader*>(memory);
  return is_taking_notes = true;
}

JournalHeader* current_journal() {
  return shared_log;
}

JournalHeader* current_notes() {
  return is_taking_notes.load(std::memory_order_relaxed) ? notes : nullptr;
}

void add_journal(PyObject* module) {
  define(module, "open_journal", open_journal);
  define(module, "journal", journal_for_agent);
  define(module, "take_notes", take_notes);
}

}  // namespace glowplug::probe
