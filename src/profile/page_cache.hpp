#pragma once

#include <vector>

#include "binary/source.hpp"

// What the kernel has of a file in memory, and getting more of it there.
namespace glowplug {

// Waiting on a disk takes no core.
constexpr int requests_in_flight = 32;
// The kernel cuts each request for read-ahead down to the device's window, which is often this small.
constexpr std::uint64_t read_ahead_piece = 128 << 10;

// Of the page at this offset. True if there is none.
bool is_cached(int file, std::uint64_t offset);

// Asks for all the parts at once, and returns when the last has come.
void fetch_parts(int file, const std::vector<Extent>& parts, std::uint64_t size);

// From " FIRST END" for each, in KiB.
std::vector<Extent> parse_stretches(std::string_view text, std::uint64_t size);

}  // namespace glowplug
