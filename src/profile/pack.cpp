#include "profile/pack.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ctime>

#include "base/clock.hpp"
#include "base/error.hpp"

namespace glowplug {
namespace {

constexpr std::size_t most_bytes = 256 << 20;

}  // namespace

Fd Pack::create() {
  try {
    return memory_file("glowplug-pack");
  } catch (const Error&) {
    return {};
  }
}

std::string Pack::address(pid_t holder) const {
  struct stat status{};
  if (::fstat(file_.get(), &status) != 0) return "";
  return fmt::format("/proc/{}/fd/{} {}", holder, file_.get(), status.st_ino);
}

void Pack::expire_if_old() {
  if (now() > expires_) file_.reset();
}

PackWriter::PackWriter(const std::string& address) {
  const std::size_t space = address.find(' ');
  Fd file(::open(address.substr(0, space).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  // The run may be over already, and the number given to something else.
  if (::fstat(file.get(), &status) == 0 && std::to_string(status.st_ino) == address.substr(space + 1))
    file_ = std::move(file);
}

PackWriter::~PackWriter() {
  write("", "");
}

void PackWriter::add(const std::string& path, const struct stat& status, std::string_view content) {
  // A second change within one tick of the server's clock would leave the same times.
  constexpr std::time_t longest_tick_s = 2;
  if (status.st_ctim.tv_sec > std::time(nullptr) - longest_tick_s) return;
  write(fmt::format("{} {} {} {} {}", status.st_ino, status.st_size, nanoseconds(status.st_mtim),
                    nanoseconds(status.st_ctim), path),
        content);
}

void PackWriter::write(std::string_view key, std::string_view content) {
  const std::string record = fmt::format("{:08x}{:08x}{}{}", key.size(), content.size(), key, content);
  const std::scoped_lock lock(mutex_);
  if (size_ + content.size() > most_bytes && !key.empty()) return;
  size_ += record.size();
  if (file_ && !write_all(file_.get(), record)) file_.reset();  // nothing may follow half a record
}

}  // namespace glowplug
