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
using python::field;

const void* innermost_frame() {
  const void* state = api.PyGILState_GetThisThreadState();
  if (state == nullptr) return nullptr;
  if (api.version < 311) return field(state, api.version < 304 ? 16 : 24);
  if (api.version >= 313) return field(state, 72);
  return field(field(state, 56), api.version == 311 ? 8 : 0);
}

const void* caller_of(const void* frame) {
  return field(frame, api.version < 311 ? 24 : (api.version == 311 ? 48 : 8));
}

// Null for the frames that only mark an entry from C.
const void* code_in(const void* frame) {
  constexpr std::uintptr_t tag_bits = 3;
  const auto* code =
      reinterpret_cast<const void*>(field<std::uintptr_t>(frame, api.version < 312 ? 32 : 0) & ~tag_bits);
  return code != nullptr && python::type_of(code) == api.PyCode_Type ? code : nullptr;
}

int line_in(const void* frame) {
  if (api.version < 311) return api.PyFrame_GetLineNumber(frame);
  const char* code = static_cast<const char*>(code_in(frame));
  const char* first_instruction = code + field<long>(api.PyCode_Type, 32);  // tp_basicsize
  return api.PyCode_Addr2Line(code, static_cast<int>(field<const char*>(frame, 56) - first_instruction));
}

// The code type describes its own fields.
std::size_t file_name_offset() {
  struct Member {
    const char* name;
    int type;
    long offset;
    int flags;
    const char* documentation;
  };
  static std::size_t offset = 0;
  if (offset != 0) return offset;
  for (const auto* member = field<const Member*>(api.PyCode_Type, 240); member->name != nullptr; ++member) {
    if (std::strcmp(member->name, "co_filename") == 0) offset = member->offset;
  }
  return offset;
}

bool is_users(const char* file) {
  for (const char* installed : {"-packages/", "/lib/python", "/lib64/python", "/torchinductor_"}) {
    if (std::strstr(file, installed) != nullptr) return false;
  }
  return *file != '<' && *file != '\0';
}

// The innermost line that is the user's; failing that, as in `python -c`, the outermost line.
bool store_python_line(Record& record) {
  python::TextBuffer buffer;
  const auto file_of = [&](const void* frame) {
    return python::text_of(field(code_in(frame), file_name_offset()), buffer);
  };
  const void* chosen = nullptr;
  for (const void* frame = innermost_frame(); frame != nullptr; frame = caller_of(frame)) {
    if (code_in(frame) == nullptr) continue;
    const char* file = file_of(frame);
    const std::string_view name = file;
    if (name.empty() || name == "<shim>" || name.starts_with("<frozen ") || name.ends_with("/runpy.py")) continue;
    chosen = frame;
    if (is_users(file)) break;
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

void store_user_line(Record& record, bool may_take_backtrace) {
  if (api.version == 0) {
    if (may_take_backtrace) store_native_addresses(record);
    return;
  }
  if (api.string_type == nullptr || file_name_offset() == 0) return;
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
