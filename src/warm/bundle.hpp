#pragma once

#include <cstdint>
#include <vector>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "binary/source.hpp"

// The file that `cache export` writes:
//
//   bundle  = "glowplug cache 1\n" frame* table trailer
//   frame   = one entry's bytes, as a Zstandard frame
//   table   = a Message: "driver", "gpu"*, then a row for each frame
//   row     = "kind", "name", "needs", "build", "size", "stored", "digest"
//   trailer = the table's size in 20 decimal digits, and its digest
//
// Entries in a row with one kind and name are the pieces of one file.
// The table's digest covers the digests of the frames, which follow one another, so every byte is checked.
namespace glowplug::warm {

struct BundleEntry {
  std::string kind;  // "profile", "bytecode", "kernel" or "snapshot"
  std::string name;
  std::string needs;  // the folder of the Python install that it belongs to, if any
  std::string build;  // of glowplug, if no other can use it
  std::uint64_t size = 0;
  Extent stored;
  std::string digest;
};

// What the kernels were compiled by and for.
struct GpuSetup {
  std::string driver;
  Strings gpus;  // "sm_90"
};

// Nothing appears at the path until finish().
class BundleWriter {
 public:
  BundleWriter(fs::path path, const GpuSetup& setup);
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;
  ~BundleWriter();

  void add(const BundleEntry& entry, std::string_view content);
  void finish();

 private:
  void write(std::string_view bytes);

  fs::path path_;
  std::string draft_;
  Fd file_;
  std::string table_;
};

class BundleReader {
 public:
  // Checks the whole file, and throws if any of it is damaged.
  explicit BundleReader(const fs::path& path);

  [[nodiscard]] const GpuSetup& setup() const { return setup_; }
  [[nodiscard]] const std::vector<BundleEntry>& entries() const { return entries_; }
  std::string content_of(const BundleEntry& entry);

 private:
  void read_table();

  FileSource source_;
  GpuSetup setup_;
  std::vector<BundleEntry> entries_;
};

}  // namespace glowplug::warm
