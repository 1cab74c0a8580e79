#pragma once

#include "keeper/spare_process.hpp"

namespace glowplug {

// A keeper's one spare, which is for the command whose run on a GPU ended last.
class Spares {
 public:
  Spares(Reaper& reaper, fs::path runtime) : reaper_(reaper), runtime_(std::move(runtime)) {}

  void take_order(const protocol::OrderSpare& details, Fd snapshot);
  // With no door if there is none that suits. Then any other leaves, since the run may need all of the GPU.
  std::pair<protocol::SpareOffer, Fd> give(const protocol::WantSpare& wish);
  // True once for each spare, when it has claimed its GPUs. None is made while a program that may use a GPU runs.
  bool advance();
  void note_end_of(pid_t pid);
  void release(const protocol::Release& leaving);
  void release_all();

  [[nodiscard]] bool is_empty() const { return !order_; }
  [[nodiscard]] bool is_preparing() const { return spare_ && spare_->is_preparing(); }
  [[nodiscard]] std::vector<int> fds() const { return spare_ ? spare_->fds() : std::vector<int>(); }
  [[nodiscard]] Instant deadline() const { return spare_ ? spare_->deadline() : Instant::max(); }
  [[nodiscard]] std::optional<protocol::Resident> resident() const;

 private:
  void make_way(const char* for_what);

  Reaper& reaper_;
  fs::path runtime_;
  std::optional<SpareOrder> order_;
  Instant order_expires_;
  std::optional<SpareProcess> spare_;
};

}  // namespace glowplug
