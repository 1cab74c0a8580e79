// The formats are described in CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
#include "trace/line_table.hpp"

#include <cstdint>

namespace glowplug::trace {
namespace {

// Pairs of bytes: how far the code advances, and how far the line does.
long line_in_pairs(int version, std::string_view table, long line, long offset) {
  long reached = 0;
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    const int step =
        version >= 306 ? static_cast<std::int8_t>(table[at + 1]) : static_cast<std::uint8_t>(table[at + 1]);
    constexpr int no_line = -128;
    // In 3.10 the step applies to the code that the pair spans, and earlier to the code after it.
    if (version == 310 && step != no_line) line += step;
    reached += static_cast<std::uint8_t>(table[at]);
    if (reached > offset) break;
    if (version < 310) line += step;
  }
  return line;
}

// Six bits in a byte, the lowest first, and the sign in the lowest of all.
long signed_number(std::string_view bytes) {
  long number = 0;
  for (std::size_t at = 0; at < bytes.size() && at < 5; ++at) {
    number |= static_cast<long>(bytes[at] & 0x3F) << (6 * at);
    if ((bytes[at] & 0x40) == 0) break;
  }
  return (number & 1) != 0 ? -(number >> 1) : number >> 1;
}

// Only an entry's first byte has the top bit set. It holds a form, and the number of two-byte units spanned less one.
long line_in_entries(std::string_view table, long line, long offset) {
  constexpr int same_line_with_columns = 10;
  constexpr int without_columns = 13;
  constexpr int in_full = 14;
  long reached = 0;
  for (std::size_t at = 0; at < table.size() && reached <= offset; ++at) {
    if ((table[at] & 0x80) == 0) continue;
    const int form = (table[at] >> 3) & 0xF;
    if (form == without_columns || form == in_full) line += signed_number(table.substr(at + 1));
    if (form > same_line_with_columns && form < without_columns) line += form - same_line_with_columns;
    reached += 2 * ((table[at] & 7) + 1);
  }
  return line;
}

}  // namespace

int line_at(int version, std::string_view table, int first_line, long offset) {
  return static_cast<int>(version >= 311 ? line_in_entries(table, first_line, offset)
                                         : line_in_pairs(version, table, first_line, offset));
}

}  // namespace glowplug::trace
