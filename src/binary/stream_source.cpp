#include "binary/stream_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "binary/limits.hpp"

namespace glowplug {
namespace {

constexpr std::uint64_t step_size = 128 << 10;
constexpr std::uint64_t most_kept_bytes = 32 << 20;
constexpr std::size_t most_kept_extents = 16;
constexpr int most_restarts = 32;

}  // namespace

StreamSource::StreamSource(Open open, const Options& options)
    : open_(std::move(open)), options_(options), read_(open_()) {}

std::uint64_t StreamSource::size() const {
  return options_.size.value_or(limits::archive_bytes);
}

void StreamSource::keep(Extent extent) {
  if (extent.offset < window_.offset || extent.offset >= size() || extent.size > most_kept_bytes) return;
  kept_.push_back({extent, {}});
  copy_into(kept_.back());
  std::uint64_t total = 0;
  for (const Kept& kept : kept_) total += kept.wanted.size;
  for (; total > most_kept_bytes || kept_.size() > most_kept_extents; kept_.pop_front()) {
    total -= kept_.front().wanted.size;
  }
}

void StreamSource::copy_into(Kept& kept) const {
  const std::uint64_t next = kept.wanted.offset + kept.bytes.size();
  if (!window_.holds(next) || next >= kept.wanted.end()) return;
  kept.bytes.reserve(std::min(kept.wanted.size, size() - kept.wanted.offset));
  kept.bytes.append(buffer_, next - window_.offset, std::min(window_.end(), kept.wanted.end()) - next);
}

std::uint64_t StreamSource::measure() {
  if (!advance_to(size(), size())) return window_.end();
  throw Error(fmt::format("over the limit of {} GiB unpacked", limits::archive_bytes >> 30));
}

std::uint64_t StreamSource::bytes_within(Extent extent) {
  if (options_.size || advance_to(extent.end(), extent.offset)) return extent.size;
  return window_.end() - std::min(window_.end(), extent.offset);
}

std::string_view StreamSource::fetch(Extent extent) {
  if (extent.offset < window_.offset) {
    for (const Kept& kept : kept_) {
      if (extent.offset >= kept.wanted.offset && extent.end() <= kept.wanted.offset + kept.bytes.size()) {
        return std::string_view(kept.bytes).substr(extent.offset - kept.wanted.offset, extent.size);
      }
    }
    restart();
  }
  if (!advance_to(extent.end(), extent.offset)) {
    throw Error(fmt::format("truncated: the data ends after {} bytes", window_.end()));
  }
  return std::string_view(buffer_).substr(extent.offset - window_.offset, extent.size);
}

void StreamSource::restart() {
  if (++restarts_ > most_restarts) {
    throw Error(fmt::format("reading it packed takes over the limit of {} passes; unpack it first", most_restarts));
  }
  read_ = open_();
  window_ = {};
}

bool StreamSource::advance_to(std::uint64_t end, std::uint64_t hold_from) {
  while (window_.end() < end) {
    // Sliding only when three quarters can go keeps the copying small.
    const std::uint64_t first_held = std::min(hold_from, window_.end() - std::min(window_.size, options_.look_back));
    if (first_held >= window_.offset + 3 * options_.look_back) {
      const Extent held{first_held, window_.end() - first_held};
      std::memmove(buffer_.data(), buffer_.data() + (held.offset - window_.offset), held.size);
      window_ = held;
    }
    const std::uint64_t wanted = std::min(std::max(end - window_.end(), window_.end()), step_size);
    if (!decompress_more(std::min(wanted, size() - window_.end()))) return false;
  }
  return true;
}

bool StreamSource::decompress_more(std::uint64_t count) {
  if (failure_) throw Error(*failure_);
  if (buffer_.size() < window_.size + count) buffer_.resize(window_.size + count);
  char* const output = buffer_.data() + window_.size;
  try {
    count = read_({output, count});
  } catch (const Error& error) {
    failure_ = error.what();
    throw;
  }
  window_.size += count;
  for (Kept& kept : kept_) copy_into(kept);
  return count > 0;
}

}  // namespace glowplug
