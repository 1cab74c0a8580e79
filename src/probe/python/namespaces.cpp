// Tells which modules' globals have been written to, without reading them. From 3.12 Python reports it; before that,
// each dictionary has a version that any write changes.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

template <typename Item>
class Growing {
 public:
  void add(const Item& item) {
    if (size_ == room_) {
      room_ = room_ * 2 + 256;
      items_ = static_cast<Item*>(std::realloc(static_cast<void*>(items_), room_ * sizeof(Item)));
    }
    items_[size_++] = item;
  }
  void clear() { size_ = 0; }
  [[nodiscard]] std::span<Item> all() const { return {items_, size_}; }

 private:
  Item* items_ = nullptr;
  std::size_t size_ = 0;
  std::size_t room_ = 0;
};

struct Polled {
  PyObject* weak_module;
  std::uint64_t version;
};

Growing<Polled> polled;
Growing<PyObject*> written;
int watcher = -1;
bool is_locked = false;  // for builds with no GIL

int on_write(int event, PyObject* globals, PyObject*, PyObject*) {
  constexpr int deallocated = 5;
  while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) {
  }
  const auto all = written.all();
  const auto known = std::find(all.rbegin(), all.rend(), globals);
  if (event == deallocated && known != all.rend()) *known = nullptr;
  if (event != deallocated && known == all.rend()) written.add(globals);
  __atomic_clear(&is_locked, __ATOMIC_RELEASE);
  return 0;
}

std::uint64_t version_of(PyObject* globals) {
  constexpr int after_count_type_and_size = 3;
  return reinterpret_cast<std::uint64_t*>(globals)[after_count_type_and_size];
}

PyObject* watch_module(PyObject*, PyObject* arguments) {
  PyObject* module = PyTuple_GetItem(arguments, 0);
  PyObject* globals = PyModule_GetDict(module);
  if (globals == nullptr) return nullptr;
  if (PyDict_AddWatcher == nullptr) {
    polled.add({PyWeakref_NewRef(module, nullptr), version_of(globals)});
    return none();
  }
  if (watcher < 0) watcher = PyDict_AddWatcher(on_write);
  return watcher >= 0 && PyDict_Watch(watcher, globals) == 0 ? none() : nullptr;
}

PyObject* take_written_globals(PyObject*, PyObject*) {
  PyObject* taken = PyList_New(0);
  for (PyObject* globals : written.all()) {
    if (globals != nullptr) PyList_Append(taken, globals);
  }
  written.clear();
  for (Polled& each : polled.all()) {
    PyObject* module = PyWeakref_GetObject(each.weak_module);
    PyObject* globals = module != none_object() ? PyModule_GetDict(module) : nullptr;
    if (globals == nullptr || each.version == version_of(globals)) continue;
    each.version = version_of(globals);
    PyList_Append(taken, globals);
  }
  return taken;
}

struct Binding {
  PyObject* name;
  PyObject* value;  // which may have died
};

void add_identity(PyObject* identities, const Binding& binding) {
  PyObject* identity = Py_BuildValue("K", reinterpret_cast<unsigned long long>(binding.value));
  PyDict_SetItem(identities, binding.name, identity);
  Py_DecRef(identity);
}

// It goes by addresses alone: in a resumed process, to count a reference to an object is to copy its page.
// A dictionary keeps its order, so a name that is not met in its turn has been removed.
PyObject* compare_globals(PyObject*, PyObject* arguments) {
  Growing<Binding> current;
  const std::string_view seen = view(PyTuple_GetItem(arguments, 1));
  const auto* old = reinterpret_cast<const Binding*>(seen.data());
  const auto* const end = reinterpret_cast<const Binding*>(seen.data() + seen.size());
  PyObject *before = PyDict_New(), *now = PyDict_New();
  Binding each{};
  for (ssize_t at = 0; PyDict_Next(PyTuple_GetItem(arguments, 0), &at, &each.name, &each.value) != 0;) {
    while (old != end && old->name != each.name) add_identity(before, *old++);
    if (old == end) Py_IncRef(each.name);  // for good, so that it can be named once it has gone
    if (old == end || old->value != each.value) add_identity(now, each);
    if (old != end && old->value != each.value) add_identity(before, *old);
    if (old != end) ++old;
    current.add(each);
  }
  while (old != end) add_identity(before, *old++);
  const auto all = std::as_bytes(current.all());
  PyObject* state = bytes({reinterpret_cast<const char*>(all.data()), all.size()});
  std::free(current.all().data());
  return Py_BuildValue("(NNN)", state, before, now);
}

bool have_same_bindings(PyObject* first, PyObject* second) {
  Binding one{}, other{};
  for (ssize_t at = 0, other_at = 0;;) {
    const bool has_more = PyDict_Next(first, &at, &one.name, &one.value) != 0;
    if (has_more != (PyDict_Next(second, &other_at, &other.name, &other.value) != 0)) return false;
    if (!has_more) return true;
    if (one.name != other.name || one.value != other.value) return false;
  }
}

PyObject* places_that_differ(PyObject*, PyObject* arguments) {
  PyObject *dictionaries = PyTuple_GetItem(arguments, 0), *copies = PyTuple_GetItem(arguments, 1);
  PyObject* places = PyList_New(0);
  for (ssize_t place = 0; place < PyList_Size(copies); ++place) {
    if (!have_same_bindings(PyList_GetItem(dictionaries, place), PyList_GetItem(copies, place)))
      append(places, integer(place));
  }
  return places;
}

}  // namespace

void add_namespaces(PyObject* module) {
  define(module, "places_that_differ", places_that_differ);
  define(module, "watch_module", watch_module);
  define(module, "compare_globals", compare_globals);
  define(module, "take_written_globals", take_written_globals);
}

}  // namespace glowplug::probe
