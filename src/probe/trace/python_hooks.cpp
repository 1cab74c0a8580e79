// Times imports, bytecode compilation and the frameworks' compilers by putting built-in functions around theirs. A
// built-in adds no frame, so tracebacks and the places named in warnings stay as they are.
#include <unistd.h>

#include <csignal>
#include <utility>

#include "probe/trace/hooking.hpp"
#include "probe/trace/log_writer.hpp"
#include "probe/trace/note_writer.hpp"
#include "probe/trace/observer.hpp"
#include "probe/trace/python_api.hpp"

namespace glowplug::probe {
namespace {

using python::api;
using python::Object;
using python::text_of;

// Owns a reference. Any failure to get one is forgotten, since none of them is the program's.
class Reference {
 public:
  explicit Reference(Object* object) : object_(object) {
    if (object_ == nullptr) api.PyErr_Clear();
  }
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  ~Reference() { api.Py_DecRef(object_); }
  [[nodiscard]] Object* get() const { return object_; }
  [[nodiscard]] Reference attribute(const char* name) const { return of(object_, name); }
  static Reference of(Object* owner, const char* name) {
    return Reference(owner != nullptr ? api.PyObject_GetAttrString(owner, name) : nullptr);
  }

 private:
  Object* object_;
};

Object* argument(Object* arguments, long position) {
  Object* found = api.PyTuple_GetItem(arguments, position);
  if (found == nullptr) api.PyErr_Clear();
  return found;
}

// Reads the dictionary itself: asking a lazy module for an attribute can import half a package.
const char* module_text(Object* module, const char* key, TextBuffer& buffer) {
  Object* dictionary = api.PyModule_GetDict(module);
  if (dictionary == nullptr) api.PyErr_Clear();
  return dictionary != nullptr ? text_of(api.PyDict_GetItemString(dictionary, key), buffer) : "";
}

// The wrapper receives the original function as `self`.
void wrap(Object* owner, const char* name, python::MethodDefinition& wrapper, bool is_method) {
  const Reference original = Reference::of(owner, name);
  if (original.get() == nullptr || (is_method && api.PyInstanceMethod_New == nullptr)) return;
  const Reference function(api.PyCFunction_NewEx(&wrapper, original.get(), nullptr));
  if (function.get() == nullptr) return;
  const Reference method(is_method ? api.PyInstanceMethod_New(function.get()) : nullptr);
  if (api.PyObject_SetAttrString(owner, name, is_method ? method.get() : function.get()) != 0) api.PyErr_Clear();
}

Object* timed(Event event, const char* name, Object* original, Object* arguments, Object* keywords) {
  Step step{.event = event, .name = name};
  began(step);
  Object* result = api.PyObject_Call(original, arguments, keywords);
  ended(step);
  return result;
}

Object* mark_call(const char* name, Object* original, Object* arguments, Object* keywords) {
  // One mark stands for a burst of calls, and an endless program gets few.
  static std::uint64_t next_ns = 0;
  static std::uint64_t marks = 0;
  if (const std::uint64_t now_ns = monotonic_ns(); now_ns >= next_ns) {
    add_mark(Event::called, ::getpid(), name);
    next_ns = now_ns + ++marks * 100'000;
  }
  return api.PyObject_Call(original, arguments, keywords);
}

Object* build_extension(Object* original, Object* arguments, Object* keywords) {
  TextBuffer folder;
  Step step{.event = Event::compiler, .name = extension_compiler, .detail = text_of(argument(arguments, 0), folder)};
  began(step);
  Object* result = api.PyObject_Call(original, arguments, keywords);
  ended(step);
  return result;
}

// Each thread that `threading` starts asks for its id first.
Object* announce_thread(Object* original, Object* arguments, Object* keywords) {
  note_python_thread(true);
  return api.PyObject_Call(original, arguments, keywords);
}

Object* wait_for_build_lock(Object* original, Object* arguments, Object* keywords) {
  TextBuffer buffer;
  const Reference path = Reference::of(argument(arguments, 0), "lock_file_path");
  return timed(Event::lock, text_of(path.get(), buffer), original, arguments, keywords);
}

struct Watched {
  std::string_view module;
  const char* owner;  // a class; null for the module's own function
  const char* function;
  python::Callable wrapper;
};

template <const char* const& Name>
Object* compiling(Object* original, Object* arguments, Object* keywords) {
  return timed(Event::compiler, Name, original, arguments, keywords);
}

template <const char* const& Name>
Object* marking(Object* original, Object* arguments, Object* keywords) {
  return mark_call(Name, original, arguments, keywords);
}

constexpr const char* dynamo = "torch.compile";
constexpr const char* triton = "Triton";
constexpr const char* xla = "XLA";
constexpr const char* numba = "Numba";

// Programs inspect the signatures of public functions, so these are private, or built in already.
constexpr std::array watched = std::to_array<Watched>({
    {"torch._dynamo.convert_frame", nullptr, "_compile", compiling<dynamo>},
    {"triton.compiler.compiler", nullptr, "compile", compiling<triton>},
    {"jax._src.compiler", nullptr, "backend_compile", compiling<xla>},
    {"jax._src.compiler", nullptr, "backend_compile_and_load", compiling<xla>},
    {"numba.core.compiler", nullptr, "compile_extra", compiling<numba>},
    {"numba.core.caching", "Cache", "save_overload", marking<saving_numba_code>},
    {"torch.nn.modules.module", "Module", "_load_from_state_dict", marking<loading_a_checkpoint>},
    {"torch.utils.cpp_extension", nullptr, "_run_ninja_build", build_extension},
    {"torch.utils.file_baton", "FileBaton", "wait", wait_for_build_lock},
    {"threading", nullptr, "get_native_id", announce_thread},
});

Object* compile_source(Object* original, Object* arguments, Object* keywords) {
  TextBuffer buffer;
  return timed(Event::bytecode, text_of(argument(arguments, 2), buffer), original, arguments, keywords);
}

Object* mark_exit(Object* /*self*/, Object* /*arguments*/, Object* /*keywords*/) {
  add_mark(Event::exit_began, ::getpid());
  note_python_thread(false);
  return api.Py_BuildValue("");
}

void after_import(std::string_view name, Object* module) {
  if (name == "site") add_mark(Event::python_ready, ::getpid());
  if (api.version < 300) return;
  static std::array<python::MethodDefinition, watched.size()> wrappers{};
  for (std::size_t index = 0; index < watched.size(); ++index) {
    const Watched& each = watched[index];
    if (name != each.module) continue;
    wrappers[index] = {each.function, each.wrapper};
    const Reference owner = Reference::of(each.owner != nullptr ? module : nullptr, each.owner);
    wrap(each.owner != nullptr ? owner.get() : module, each.function, wrappers[index], each.owner != nullptr);
  }
}

Object* import_module(Object* original, Object* arguments, Object* keywords) {
  TextBuffer name;
  TextBuffer file;
  // Python 2 has only __import__, which is also called for what is loaded already, and with relative names.
  const bool is_old = api.version < 300;
  if (is_old) note_python_thread(true);  // as it started, it had not yet filed the thread's state
  const long modules_before = is_old ? api.PyDict_Size(api.PyImport_GetModuleDict()) : 0;
  Step step{.event = Event::import, .name = text_of(argument(arguments, 0), name)};
  began(step);
  Object* module = api.PyObject_Call(original, arguments, keywords);
  step.is_void = is_old && api.PyDict_Size(api.PyImport_GetModuleDict()) == modules_before;
  step.status = module == nullptr ? 1 : 0;
  if (module != nullptr && !step.is_void) {
    if (is_old) step.name = module_text(module, "__name__", name);
    step.detail = module_text(module, "__file__", file);
    after_import(step.name, module);
  }
  ended(step);
  return module;
}

void install() {
  static python::MethodDefinition importer{"__import__", import_module};
  static python::MethodDefinition compiler{"source_to_code", compile_source};
  static python::MethodDefinition exiter{"glowplug_exit", mark_exit};
  const auto module = [](const char* name) { return Reference(api.PyImport_ImportModule(name)); };
  const Reference sys = module("sys");
  note_python_thread(true);
  if (Record* mark =
          add_mark(Event::python_began, ::getpid(), api.Py_GetVersion(), api.string_type == nullptr ? 1 : 0)) {
    TextBuffer buffer;
    mark->detail = store_text(text_of(sys.attribute("executable").get(), buffer));
  }
  // Exit handlers run in reverse order, so this one comes after all of the program's.
  const Reference at_exit(api.PyCFunction_NewEx(&exiter, nullptr, nullptr));
  if (api.version < 300) {
    api.PyObject_SetAttrString(sys.get(), "exitfunc", at_exit.get());
    wrap(module("__builtin__").get(), "__import__", importer, false);
  } else {
    const Reference registrar = module("atexit").attribute("register");
    const Reference arguments(api.Py_BuildValue("(O)", at_exit.get()));
    if (registrar.get() != nullptr && arguments.get() != nullptr) {
      const Reference ignored(api.PyObject_Call(registrar.get(), arguments.get(), nullptr));
    }
    wrap(module("_frozen_importlib").get(), "_find_and_load_unlocked", importer, false);
    wrap(module("_frozen_importlib_external").attribute("SourceLoader").get(), "source_to_code", compiler, true);
  }
  const Reference no_site = sys.attribute("flags").attribute("no_site");
  const bool is_ready = no_site.get() == nullptr || api.PyObject_IsTrue(no_site.get()) != 0;
  if (is_ready || api.string_type == nullptr) add_mark(Event::python_ready, ::getpid());
}

}  // namespace

// Every CPython sets SIGXFSZ aside as it starts: with the GIL held, the import system ready, and `site` yet to come.
// Unlike a sitecustomize module, this way in also works under -E, -I and -S.
GLOWPLUG_HOOK int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  static bool has_tried = false;
  if (number == SIGXFSZ && action != nullptr && action->sa_handler == SIG_IGN && !has_tried && is_observing()) {
    const KeepErrno kept;
    has_tried = true;
    if (python::load()) install();
  }
  return next_definition<::sigaction>("sigaction")(number, action, old);
}

}  // namespace glowplug::probe
