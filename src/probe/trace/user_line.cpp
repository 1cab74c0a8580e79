// Frameworks release the GIL before they call CUDA, and to take it back there could deadlock. But a thread's own
// frames stand still while it is in a call, so they can be read without it, given where each version keeps them.
#include "probe/trace/user_line.hpp"

#include <execinfo.h>

#include <cstdio>

#include "probe/loaded_objects.hpp"
#include "probe/trace/log_writer.hpp"
#include "probe/trace/python_api.hpp"

namespace glowplug::probe {
namespace {

using python::api;

// Null for the frames that only mark an entry from C.
const void* code_in(const void* frame) {
  const auto* code =
      reinterpret_cast<const void*>(field<std::uintptr_t>(frame, api.layout.code()) & ~PythonLayout::code_tag_bits);
  return code != nullptr && python::type_of(code) == api.PyCode_Type ? code : nullptr;
}

int line_in(const void* frame) {
  if (api.version < 311) return api.PyFrame_GetLineNumber(frame);
  const char* code = static_cast<const char*>(code_in(frame));
  const auto* instruction = field<const char*>(frame, api.layout.instruction());
  return api.PyCode_Addr2Line(code, static_cast<int>(instruction - code - api.layout.instructions));
}

// The innermost line that is the user's; failing that, as in `python -c`, the outermost line.
bool store_python_line(Record& record) {
  TextBuffer buffer;
  const auto file_of = [&](const void* frame) {
    return python::text_of(field(code_in(frame), api.layout.file_name), buffer);
  };
  const void* chosen = nullptr;
  for (const void* frame = innermost_python_frame(); frame != nullptr; frame = field(frame, api.layout.caller())) {
    if (code_in(frame) == nullptr) continue;
    const char* file = file_of(frame);
    if (is_scaffolding(file)) continue;
    chosen = frame;
    if (is_users_file(file)) break;
  }
  if (chosen == nullptr) return false;
  record.file = store_text(file_of(chosen));
  record.line = line_in(chosen);
  return true;
}

// Only addresses: the tracer turns them into a line once the program has ended.
void store_native_addresses(Record& record) {
  std::array<void*, 32> frames;
  const int count = ::backtrace(frames.data(), frames.size());
  std::array<char, 2048> text;
  int size = std::snprintf(text.data(), text.size(), "%.1400s\n", program_path());
  for (const void* address : std::span(frames.data(), count)) {
    const LoadedObject object = LoadedObject::at(address);
    if (!object || *object.path != '\0') continue;
    const std::uintptr_t inside_call = reinterpret_cast<std::uintptr_t>(address) - object.base - 1;
    size += std::snprintf(text.data() + size, text.size() - size, "%lx ", inside_call);
  }
  record.file = store_text(text.data());
}

}  // namespace

const void* innermost_python_frame() {
  const auto state = reinterpret_cast<std::uint64_t>(api.PyGILState_GetThisThreadState());
  const auto pointer_at = [](std::uint64_t address) { return *reinterpret_cast<const std::uint64_t*>(address); };
  return state != 0 ? reinterpret_cast<const void*>(api.layout.innermost_frame(state, pointer_at)) : nullptr;
}

void store_user_line(Record& record, bool may_take_backtrace) {
  if (api.version == 0) {
    if (may_take_backtrace) store_native_addresses(record);
    return;
  }
  if (api.layout.code_type == 0) return;
  static std::atomic<std::uint64_t> latest;
  if (api.Py_IsInitialized() != 0 && store_python_line(record)) {
    latest = static_cast<std::uint64_t>(record.file) << 32 | static_cast<std::uint32_t>(record.line);
  } else if (const std::uint64_t borrowed = latest; borrowed != 0 && is_gpu_call(record.event)) {
    // Autograd's and XLA's threads run no Python, but work for a line that has just used the GPU.
    record.file = borrowed >> 32;
    record.line = static_cast<std::int32_t>(borrowed);
    record.line_is_borrowed = true;
  }
}

}  // namespace glowplug::probe
