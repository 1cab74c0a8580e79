#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "plan/request.hpp"

// What has been warmed, as a whole: shown, taken to another machine, or thrown away.
namespace glowplug::warm {

struct Stock {
  std::string kind;  // "profile", "bytecode", "kernel" or "snapshot"
  fs::path folder;
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
};
using Stocks = std::vector<Stock>;

struct Imported {
  Stocks taken;
  std::size_t already_here = 0;
  std::map<std::pair<std::string, std::string>, std::size_t> left;  // by kind and reason
  std::map<std::string, std::optional<std::string>> variables;      // as in KernelResult
};

Stocks show_cache(const Environment& environment);
Stocks export_cache(const fs::path& file, bool takes_snapshots, const Environment& environment);
// Writes nothing unless the whole file is sound, and never replaces an entry.
Imported import_cache(const fs::path& file, const Environment& environment);
// Returns what it removed. A JIT cache outside glowplug's folder is shared with other programs, and stays.
Stocks clear_cache(const Environment& environment);
// The same for what only this command has.
Stocks clear_command(const Request& request, const Environment& environment);

}  // namespace glowplug::warm
