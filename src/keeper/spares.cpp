#include "keeper/spares.hpp"

#include <algorithm>

#include "prepare/rendezvous.hpp"

namespace glowplug {

void Spares::make_way(const char* for_what) {
  if (spare_) spare_->retire(Reason{.id = ReasonId::spare_left, .detail = std::string("it made way for ") + for_what});
  release_all();
}

void Spares::release_all() {
  spare_.reset();
  order_.reset();
}

void Spares::take_order(const protocol::OrderSpare& details, Fd snapshot) {
  const bool is_same_command = order_ && order_->details.command == details.command;
  // A record that no spare has digested yet is still the newest.
  std::string record =
      is_same_command && details.record.empty() ? std::exchange(order_->details.record, {}) : details.record;
  is_same_command ? release_all() : make_way("another command's");
  order_.emplace(details, std::move(snapshot)).details.record = std::move(record);
  order_expires_ = now() + Seconds(details.idle_s);
}

std::pair<protocol::SpareOffer, Fd> Spares::give(const protocol::WantSpare& wish) {
  if (spare_ && spare_->suits(wish)) {
    std::pair given{spare_->offer(), spare_->take_door()};
    spare_.reset();
    order_expires_ = now();
    return given;
  }
  if (spare_) make_way("another run");
  return {};
}

bool Spares::advance() {
  if (!spare_ && now() >= order_expires_) order_.reset();
  if (order_ && !spare_ && !is_any_run_on_a_gpu(runtime_)) spare_.emplace(reaper_, *order_);
  if (!spare_) return false;
  const bool had_claimed_gpus = spare_->has_claimed_gpus();
  if (!spare_->is_gone()) spare_->advance();
  if (!spare_->is_gone()) return !had_claimed_gpus && spare_->has_claimed_gpus();
  spare_->is_worth_another_try() ? void(spare_.emplace(reaper_, *order_)) : release_all();
  return false;
}

void Spares::note_end_of(pid_t pid) {
  if (spare_ && spare_->pid() == pid) spare_->note_death();
}

void Spares::release(const protocol::Release& leaving) {
  if (spare_ && std::ranges::count(leaving.spares, spare_->pid()) > 0) make_way("a newer one on the same GPU");
  if (order_ && std::ranges::count(leaving.templates, order_->details.snapshot) > 0) release_all();
}

std::optional<protocol::Resident> Spares::resident() const {
  return spare_ && !spare_->is_gone() ? std::optional(spare_->resident()) : std::nullopt;
}

}  // namespace glowplug
