#pragma once

#include <sys/stat.h>

#include <mutex>

#include "base/fd.hpp"

// On a remote filesystem each open and each listing goes to the server, whatever is cached. So read-ahead hands what it
// has read to the program, in a file in memory that lasts for one run. _agent/observe/pack.py reads it while it grows.
//
//   pack   = record*
//   record = size_of_key:hex8 size_of_content:hex8 key content
//   key    = inode " " size " " mtime_ns " " ctime_ns " " path; or nothing, in the last record
//
// The content of a folder is its names, each followed by a zero. Both sides come from one build, so there is no
// version.
namespace glowplug {

// The preparer's end.
class Pack {
 public:
  // "PATH INODE", by which other processes find it and know that it is still the same. Empty if there is no pack.
  [[nodiscard]] std::string address(pid_t holder) const;
  [[nodiscard]] int fd() const { return file_.get(); }
  // A run that lasts does not keep the memory.
  void expire_if_old();

 private:
  static Fd create();

  Fd file_ = create();
  Instant expires_ = now() + Seconds(300);
};

// Any thread may add to it.
class PackWriter {
 public:
  explicit PackWriter(const std::string& address);
  PackWriter(const PackWriter&) = delete;
  PackWriter& operator=(const PackWriter&) = delete;
  ~PackWriter();

  // `status` must be from before the content was read.
  void add(const std::string& path, const struct stat& status, std::string_view content);

 private:
  void write(std::string_view key, std::string_view content);

  Fd file_;
  std::mutex mutex_;
  std::size_t size_ = 0;
};

}  // namespace glowplug
