#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

// Where CPython 2.7 to 3.15 keeps its frames and strings. The probe reads them from inside, and the tracer from
// outside.
namespace glowplug::probe {

// Offsets are in bytes.
struct PythonLayout {
  int version = 0;  // 312 for 3.12
  std::uint64_t code_type = 0;
  // Of a code object, whose type describes these fields.
  std::uint16_t file_name = 0;
  std::uint16_t function_name = 0;
  std::uint16_t qualified_name = 0;  // 0 before 3.11
  std::uint16_t first_line = 0;
  std::uint16_t line_table = 0;
  std::uint16_t instructions = 0;

  // `pointer_at` reads a pointer from an address.
  template <typename Read>
  [[nodiscard]] std::uint64_t innermost_frame(std::uint64_t thread_state, Read pointer_at) const {
    if (version < 311) return pointer_at(thread_state + (version < 304 ? 16 : 24));
    if (version >= 313) return pointer_at(thread_state + 72);
    return pointer_at(pointer_at(thread_state + 56) + (version == 311 ? 8 : 0));
  }

  // Of a frame.
  [[nodiscard]] std::size_t caller() const { return version < 311 ? 24 : (version == 311 ? 48 : 8); }
  [[nodiscard]] std::size_t code() const { return version < 312 ? 32 : 0; }
  // A pointer from 3.11, and before that an int.
  [[nodiscard]] std::size_t instruction() const {
    if (version >= 310) return version == 310 ? 96 : 56;
    return version >= 307 ? 104 : 120;
  }
  static constexpr std::uint64_t code_tag_bits = 3;
};

template <typename T = const void*>
T field(const void* object, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof(T));
  return value;
}

inline char* append_utf8(char* out, std::uint32_t letter) {
  // Python spells the bytes of a file name that are not UTF-8 as lone surrogates.
  if (letter < 0x80 || (letter >= 0xDC80 && letter <= 0xDCFF)) {
    *out++ = static_cast<char>(letter);
    return out;
  }
  const int following = letter < 0x800 ? 1 : (letter < 0x10000 ? 2 : 3);
  *out++ = static_cast<char>((0xFF80 >> following) | (letter >> (6 * following)));
  for (int left = following - 1; left >= 0; --left) *out++ = static_cast<char>(0x80 | ((letter >> (6 * left)) & 0x3F));
  return out;
}

using TextBuffer = std::array<char, 1024>;

// The bytes of a str, cut to fit. Of each letter, which takes up to four bytes, one at least goes into the buffer.
inline const char* text_in_str(const void* string, int version, TextBuffer& buffer) {
  const char* start = static_cast<const char*>(string);
  if (version < 300) return start + 36;
  const auto state = field<std::uint8_t>(string, 32);
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  const std::size_t width = (state >> 2) & 7;
  if (!is_compact || width > 4) return "";
  if (is_ascii) return start + (version < 312 ? 48 : 40);
  const char* letters = start + (version < 312 ? 72 : 56);
  char* out = buffer.data();
  for (long index = 0; index < field<long>(string, 16) && out + 5 < buffer.end(); ++index) {
    std::uint32_t letter = 0;
    std::memcpy(&letter, letters + index * width, width);
    out = append_utf8(out, letter);
  }
  *out = '\0';
  return buffer.data();
}

inline bool is_users_file(std::string_view file) {
  for (const char* installed : {"-packages/", "/lib/python", "/lib64/python", "/torchinductor_"}) {
    if (file.find(installed) != std::string_view::npos) return false;
  }
  return !file.empty() && file.front() != '<';
}

// Frames that only start other code.
inline bool is_scaffolding(std::string_view file) {
  return file.empty() || file == "<shim>" || file.starts_with("<frozen ") || file.ends_with("/runpy.py");
}

}  // namespace glowplug::probe
