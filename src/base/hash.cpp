#include "base/hash.hpp"

#include <fmt/format.h>
#include <xxhash.h>

namespace glowplug {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

bool is_digest(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string digest_of_parts(const Strings& parts) {
  std::string framed;
  for (const auto& part : parts) framed += fmt::format("{}:{}", part.size(), part);
  return digest(framed);
}

}  // namespace glowplug
