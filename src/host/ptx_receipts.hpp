#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"

namespace glowplug {

// The driver's names for what it has compiled cannot be worked out. So a file's receipt lists all that the cache held
// once the file's PTX was in it, and counts while all that is still there.
class PtxReceipts {
 public:
  // May fork, so call it with no threads running.
  PtxReceipts(fs::path cache, int capability, const Environment& environment);

  [[nodiscard]] bool has(const fs::path& file) const;
  void write(const Strings& files) const;

 private:
  [[nodiscard]] std::string name_for(const fs::path& file) const;

  fs::path cache_;
  fs::path state_;
  std::string setup_;  // a digest of whatever else voids the cache's entries
  Strings entries_;    // of the cache, when this was made
};

}  // namespace glowplug
