// A library that starts threads may register a fork handler, to refuse all work in a child. When a spare is the one
// who started them, the handler is withheld until the program would have done so itself.
#include <pthread.h>

#include <atomic>

#include "probe/python/interpose.hpp"
#include "probe/python/module.hpp"

using ForkHandler = void (*)();
INTERPOSED int __register_atfork(ForkHandler prepare, ForkHandler parent, ForkHandler child, void* library);  // NOLINT

namespace glowplug::probe {
namespace {

struct Registration {
  ForkHandler prepare, parent, child;
  void* library;
};

constexpr int most_withheld = 8;
Registration withheld[most_withheld];
int withheld_count = 0;
std::atomic<pthread_t> withholder = 0;

bool withhold(const Registration& registration) {
  if (withholder != ::pthread_self() || withholder == 0 || withheld_count == most_withheld) return false;
  withheld[withheld_count++] = registration;
  return true;
}

PyObject* withhold_fork_handlers(PyObject*, PyObject* arguments) {
  int is_on = 0;
  if (PyArg_ParseTuple(arguments, "p", &is_on) == 0) return nullptr;
  withholder = is_on != 0 ? ::pthread_self() : 0;
  return integer(withheld_count);
}

PyObject* register_withheld_fork_handlers(PyObject*, PyObject*) {
  for (int index = 0; index < withheld_count; ++index) {
    const auto& [prepare, parent, child, library] = withheld[index];
    __register_atfork(prepare, parent, child, library);
  }
  withheld_count = 0;
  return none();
}

}  // namespace

void add_fork_handlers(PyObject* module) {
  define(module, "withhold_fork_handlers", withhold_fork_handlers);
  define(module, "register_withheld_fork_handlers", register_withheld_fork_handlers);
}

}  // namespace glowplug::probe

// pthread_atfork() is linked into each library, and calls this.
INTERPOSED int __register_atfork(ForkHandler prepare, ForkHandler parent, ForkHandler child, void* library) {  // NOLINT
  if (glowplug::probe::withhold({prepare, parent, child, library})) return 0;
  return NEXT(__register_atfork)(prepare, parent, child, library);
}
