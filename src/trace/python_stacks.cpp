#include "trace/python_stacks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "trace/line_table.hpp"

namespace glowplug::trace {
namespace {

constexpr std::size_t deepest_stack = 300;

// "torch.nn.init" for .../site-packages/torch/nn/init.py.
std::string module_of(std::string_view file) {
  constexpr std::string_view frozen = "<frozen ";
  if (file.starts_with(frozen) && file.ends_with('>')) {
    return std::string(file.substr(frozen.size(), file.size() - frozen.size() - 1));
  }
  std::size_t root = file.rfind("-packages/");
  if (root == std::string_view::npos) root = std::min(file.find("/lib/python"), file.find("/lib64/python"));
  constexpr std::size_t into_last_folder = 7;
  file.remove_prefix((root == std::string_view::npos ? file.rfind('/') : file.find('/', root + into_last_folder)) + 1);
  for (const std::string_view ending : {".py", "/__init__"}) {
    if (file.ends_with(ending)) file.remove_suffix(ending.size());
  }
  return join(split(file, '/'), ".");
}

std::string str_at(ProcessMemory& memory, int version, std::uint64_t address) {
  probe::TextBuffer buffer;
  constexpr std::size_t longest_header = 72;
  std::string bytes = memory.bytes_at(address, buffer.size());
  bytes.resize(longest_header + 4 * buffer.size());
  return probe::text_in_str(bytes.data(), version, buffer);
}

}  // namespace

PlaceRef PythonStacks::place_of(ProcessMemory& memory, const probe::PythonLayout& layout, std::uint64_t thread_state) {
  const auto pointer_at = [&](std::uint64_t address) { return number_in(memory.bytes_at(address, 8)); };
  std::vector<Frame> frames;
  std::uint64_t address = layout.innermost_frame(thread_state, pointer_at);
  for (std::size_t depth = 0; address != 0 && depth < deepest_stack; ++depth) {
    const std::string frame = memory.bytes_at(address, layout.instruction() + 8);
    if (frame.empty()) return nullptr;
    address = number_in(frame, layout.caller());
    const std::uint64_t code_address = number_in(frame, layout.code()) & ~probe::PythonLayout::code_tag_bits;
    Code* code = code_at(memory, layout, code_address);
    if (code == nullptr && depth == 0) return nullptr;
    if (code == nullptr || code->call.file == "<shim>") continue;  // it only marks an entry from C
    const long offset =
        layout.version >= 311
            ? static_cast<long>(number_in(frame, layout.instruction()) - code_address - layout.instructions)
            : static_cast<long>(number_in<int>(frame, layout.instruction())) * (layout.version == 310 ? 2 : 1);
    if (probe::is_users_file(code->call.file)) {
      return shared({.where = line_of(memory, layout.version, {code, offset}), .is_users = true}, frames);
    }
    const bool is_importlib = code->call.file.starts_with("<frozen importlib._bootstrap");
    if (!is_importlib || frames.empty()) frames.push_back({code, offset});
    // The probe's step around this function has the line, and the rest of the stack may be long.
    if (is_importlib && code->call.function.ends_with("._find_and_load_unlocked"))
      return shared({.is_import = true}, frames);
  }
  while (!frames.empty() && probe::is_scaffolding(frames.back().code->call.file)) frames.pop_back();
  if (frames.empty()) return nullptr;
  Place place{.where = line_of(memory, layout.version, frames.back())};
  if (frames.back().code->call.file.starts_with('<')) frames.pop_back();
  return shared(std::move(place), frames);
}

PythonStacks::Code* PythonStacks::code_at(ProcessMemory& memory, const probe::PythonLayout& layout,
                                          std::uint64_t address) {
  constexpr std::size_t longest_code = 256;
  const std::string object = memory.bytes_at(address, longest_code);
  if (number_in(object, 8) != layout.code_type) return nullptr;
  const std::uint64_t file = number_in(object, layout.file_name);
  const std::uint64_t function = number_in(object, layout.function_name);
  const std::uint64_t table = number_in(object, layout.line_table);
  const auto first_line = number_in<std::uint32_t>(object, layout.first_line);
  const auto [place, is_new] = codes_.try_emplace({address, file, function, table, first_line});
  Code& code = place->second;
  if (!is_new) return &code;
  code = {.line_table_address = table, .first_line = static_cast<int>(first_line)};
  code.call.file = str_at(memory, layout.version, file);
  const std::string module = module_of(code.call.file);
  const auto within_module = [&](std::uint64_t name_address) {
    const std::string name = str_at(memory, layout.version, name_address);
    return name == "<module>" ? module : module + "." + name;
  };
  code.call.function = within_module(function);
  code.call.qualified =
      layout.qualified_name != 0 ? within_module(number_in(object, layout.qualified_name)) : code.call.function;
  return &code;
}

std::string PythonStacks::line_of(ProcessMemory& memory, int version, const Frame& frame) const {
  Code& code = *frame.code;
  if (code.line_table.empty()) {
    constexpr std::uint64_t longest_table = 1 << 22;
    const std::uint64_t size = std::min(number_in(memory.bytes_at(code.line_table_address + 16, 8)), longest_table);
    code.line_table = memory.bytes_at(code.line_table_address + (version < 300 ? 36 : 32), size);
  }
  const std::string& file = code.call.file;
  return fmt::format("{}:{}", file.substr(file.starts_with(folder_) ? folder_.size() : 0),
                     line_at(version, code.line_table, code.first_line, frame.offset));
}

PlaceRef PythonStacks::shared(Place place, std::span<const Frame> calls) {
  // Of a recursion, each function once.
  std::vector<const Code*> codes;
  for (const Frame& frame : calls) {
    if (std::ranges::find(codes, frame.code) == codes.end()) codes.push_back(frame.code);
  }
  PlaceRef& known = places_[{place.where, codes}];
  if (known) return known;
  for (const Code* code : codes) place.calls.push_back(code->call);
  return known = std::make_shared<const Place>(std::move(place));
}

}  // namespace glowplug::trace
