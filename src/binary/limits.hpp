#pragma once

#include <cstdint>

// What glowplug refuses to read. docs/inspect.md states these.
namespace glowplug::limits {

constexpr std::uint64_t table_bytes = 32 << 20;      // an ELF table or an archive's directory
constexpr std::uint64_t name_bytes = 64 << 10;       // a library's name, a search path or a member's name
constexpr std::uint64_t dynamic_entries = 16'384;    // in one ELF file
constexpr std::uint64_t images = 500'000;            // in one file
constexpr std::uint64_t members = 500'000;           // in one archive
constexpr std::uint64_t member_bytes = 16ULL << 30;  // unpacked
constexpr std::uint64_t archive_bytes = 64ULL << 30;
constexpr int archive_depth = 3;

}  // namespace glowplug::limits
