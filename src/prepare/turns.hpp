#pragma once

#include "prepare/visitors.hpp"
#include "snapshot/shelf.hpp"

// Of all processes that want a snapshot of one plan, one builds it.
namespace glowplug {

// On this machine they take turns. Where locks do not work, it is merely built twice.
Fd wait_for_turn(const fs::path& cache, const std::string& identity, Visitors& visitors);

// Among machines, the first to make a file on the shelf builds, and the others do not wait. It takes no lock, which
// many clusters' filesystems keep to one node.
class Claim {
 public:
  // The caller has its machine's turn.
  Claim(const Shelf& shelf, const std::string& plan);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  [[nodiscard]] bool is_anothers() const { return is_anothers_; }

 private:
  fs::path held_;
  bool is_anothers_ = false;
};

}  // namespace glowplug
