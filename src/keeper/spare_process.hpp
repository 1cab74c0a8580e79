#pragma once

#include "keeper/gpu_monitor.hpp"
#include "keeper/neighbour.hpp"
#include "profile/history.hpp"

namespace glowplug {

// What a preparer has asked for.
struct SpareOrder {
  protocol::OrderSpare details;
  Fd snapshot;
  SpareOrder(protocol::OrderSpare order, Fd file) : details(std::move(order)), snapshot(std::move(file)) {}
  SpareOrder(const SpareOrder&) = delete;
  SpareOrder& operator=(const SpareOrder&) = delete;
  ~SpareOrder();
};

// The keeper's side of a spare. It takes the spare through its stages as far as is allowed, and watches the GPU
// for as long as the spare holds a context. What it learns goes into the command's history and profile.
class SpareProcess {
 public:
  SpareProcess(Reaper& reaper, SpareOrder& order);
  SpareProcess(const SpareProcess&) = delete;
  SpareProcess& operator=(const SpareProcess&) = delete;
  ~SpareProcess() { retire(std::nullopt); }

  [[nodiscard]] bool is_gone() const { return stage_ == Stage::gone; }
  [[nodiscard]] bool is_preparing() const { return stage_ < Stage::idle; }
  // Whether it has gone in a way that the next one for this order will avoid.
  [[nodiscard]] bool is_worth_another_try() const { return is_worth_another_try_; }
  [[nodiscard]] bool suits(const protocol::WantSpare& wish) const;
  [[nodiscard]] bool has_claimed_gpus() const { return !gpus_.empty(); }
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::vector<int> fds() const { return {control_.fd(), monitor_ ? monitor_->fd() : -1}; }
  [[nodiscard]] Instant deadline() const;
  [[nodiscard]] protocol::Resident resident() const;
  [[nodiscard]] protocol::SpareOffer offer() const;

  void note_death() { pid_ = 0; }
  void advance();
  // Gives the spare to a client. It breaks off its preparation at the next chance.
  Fd take_door();
  void retire(const std::optional<Reason>& why);

 private:
  enum class Stage { driver, asking_leave, context, rehearsal, measuring, idle, gone };

  void start();
  void order(Stage stage, const protocol::Message& message);
  void on_report(const Received& report);
  void on_unfit(const protocol::Unfit& report);
  void on_survey(const GpuSurvey& survey);
  void decide_on_context(const std::vector<Gpu>& gpus);
  void watch(const std::vector<Gpu>& gpus);
  void enter(Stage stage);
  void note_in_history(const std::function<void(History&)>& change) const;
  void note_in_profile(const std::function<void(Profile&)>& change);
  [[nodiscard]] Wish wish() const { return order_.details.is_insistent ? Wish::always : Wish::automatic; }

  Reaper& reaper_;
  SpareOrder& order_;
  fs::path cache_;
  Profile profile_;
  Ceiling goal_;
  Stage stage_ = Stage::driver;
  Channel control_;
  Fd door_;
  pid_t pid_ = 0;
  bool is_worth_another_try_ = false;
  bool is_next_refusal_final_ = false;
  std::optional<GpuMonitor> monitor_;
  std::optional<Instant> next_survey_;
  Instant created_ = now();
  Instant deadline_;
  Strings wanted_gpus_;
  Strings gpus_;
  std::vector<Gpu> before_context_;
  std::vector<Tenancy> tenancies_;
  double gpu_memory_mib_ = 0;
};

}  // namespace glowplug
