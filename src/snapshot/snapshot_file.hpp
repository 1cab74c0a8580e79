#pragma once

#include <variant>

#include "base/fd.hpp"
#include "protocol/protocol.hpp"

// A snapshot is one file, on a disk or in memory. It is a cache: one from another build is never looked at.
//
//   snapshot = memory manifest checksum      probe/snapshot/format.hpp has the first, which starts with its own size
//   checksum = 32 hexadecimal digits         of the manifest and the schema
namespace glowplug {

struct Snapshot {
  std::string name;
  Fd file;
  Manifest manifest;
  bool is_template = false;
  bool is_cold = false;  // no run has read it since the kernel last forgot it
};

// A snapshot is code: it must be the user's or root's, and nobody else may write it.
bool is_trusted(int file);

// Checks the owner, the header, the size and the checksum.
std::variant<Snapshot, Reason> read_snapshot(Fd file, const std::string& name);

// False, with errno set, if it could not.
bool append_manifest(int file, const Manifest& manifest);

double size_in_mib(int file);

}  // namespace glowplug
