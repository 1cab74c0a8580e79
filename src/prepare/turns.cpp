#include "prepare/turns.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/file_stamp.hpp"
#include "host/machine.hpp"

namespace glowplug {

Fd wait_for_turn(const fs::path& cache, const std::string& identity, Visitors& visitors) {
  // A byte of one file stands for each plan.
  Fd file(::open((cache / "building").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  struct flock byte{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = std::stol(identity.substr(0, 7), nullptr, 16), .l_len = 1};
  while (::fcntl(file.get(), F_SETLK, &byte) != 0 && (errno == EAGAIN || errno == EACCES))
    visitors.wait_for(-1, now() + Seconds(0.05));
  return file;
}

Claim::Claim(const Shelf& shelf, const std::string& plan) {
  constexpr std::int64_t longest_build_ns = 300'000'000'000;
  if (!shelf.is_remote()) return;
  try {
    shelf.create();
  } catch (const Error&) {
    return;  // nor can a snapshot go there
  }
  const fs::path path = shelf.path_of(plan, claim_ending);
  const std::string host = machine_fact(protocol::Fact::host_name, {});
  // A job's end kills its builder.
  if (const auto owner = try_read_file(path);
      owner && (owner == host || wall_clock_ns() - FileStamp::of(path.c_str()).modified_ns > longest_build_ns))
    ::unlink(path.c_str());
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  is_anothers_ = !file && errno == EEXIST;
  if (file) held_ = path;
  if (file) write_all(file.get(), host);
}

Claim::~Claim() {
  if (!held_.empty()) ::unlink(held_.c_str());
}

}  // namespace glowplug
