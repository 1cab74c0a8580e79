#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "binary/zip.hpp"
#include "inspect/scan.hpp"

namespace glowplug::inspect {

// What an archive, and all that is nested in it, has been found to hold.
struct Unpacked {
  std::atomic<std::uint64_t> bytes = 0;
  std::atomic<std::uint64_t> members = 0;
};

// A file on disk or in an archive.
struct Item {
  std::string path;
  bool is_named = false;
  bool is_outside = false;  // see DiskFile
  bool is_installed = false;
  int depth = 0;      // how many archives it is in
  std::string place;  // see shipment.hpp; empty on disk
  std::string owner;
  std::shared_ptr<Unpacked> unpacked;
};

bool is_archive(std::string_view start);

// Tells an item's kind by its content, and adds what it holds to a Scan. Several threads may share one.
class Examiner {
 public:
  explicit Examiner(const ScanOptions& options) : options_(options) {}

  // Runs `body`, and lists the item as unreadable if that throws.
  void attempt(const Item& item, const std::function<void()>& body);

  // These throw if the item itself is damaged. A damaged member is listed, and the others are still read.
  void examine(Source& source, const Item& item);
  void examine_file(Source& source, const Item& item);  // never as an archive
  std::vector<ZipMember> open_zip(Source& source, const Item& zip);
  void examine_zip_member(Source& source, const Item& zip, const ZipMember& member);

  Scan take_scan() { return std::move(scan_); }

 private:
  void note_unreadable(const Item& item, const std::string& cause);
  void examine_binary(Source& source, const Item& item);
  void examine_sequence(Source& source, const Item& archive);
  // False if what it holds is of no known kind.
  bool examine_packed(Source& source, const Item& item);
  void examine_member(Source& source, const Item& member, const std::string& name);
  void add_link(const Item& link, const std::string& target);

  const ScanOptions& options_;
  std::mutex mutex_;
  Scan scan_;
};

}  // namespace glowplug::inspect
