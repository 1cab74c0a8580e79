// What the program starts takes the follower along, so that a Python among its descendants goes through glowplug too.
#include "probe/follow/starting.hpp"
#include "probe/python/audit.hpp"
#include "probe/python/effects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

PyObject* follow_children(PyObject*, PyObject* arguments) {
  follow(view(PyTuple_GetItem(arguments, 0)));
  return none();
}

}  // namespace

void before_starting_a_program() {
  audit_native_effect("exec", nullptr);
  before_effect();
}

void add_children(PyObject* module) {
  define(module, "follow_children", follow_children);
}

}  // namespace glowplug::probe

BEFORE(fexecve, glowplug::probe::before_effect())
