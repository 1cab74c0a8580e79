#pragma once

#include "run/keeper/command_state.hpp"
#include "run/keeper/gpu_monitor.hpp"
#include "run/keeper/neighbour.hpp"

namespace glowplug {

// The keeper's side of a spare. It takes the spare through its stages as far as is allowed, and watches the GPU
// for as long as the spare holds a context.
class SpareProcess {
 public:
  SpareProcess(Workshop& workshop, std::shared_ptr<CommandState> command, std::shared_ptr<TemplateProcess> parent);
  SpareProcess(const SpareProcess&) = delete;
  SpareProcess& operator=(const SpareProcess&) = delete;
  ~SpareProcess() { retire(""); }

  [[nodiscard]] bool is_gone() const { return stage_ == Stage::gone; }
  [[nodiscard]] bool is_preparing() const { return stage_ < Stage::idle; }
  [[nodiscard]] bool is_for(const CommandState& command, const TemplateProcess& parent) const;
  [[nodiscard]] const TemplateProcess& parent() const { return *parent_; }
  // Where it has got to, or is heading, and why no further.
  [[nodiscard]] const Ceiling& goal() const { return goal_; }
  [[nodiscard]] bool has_claimed_gpus() const { return !gpus_.empty(); }
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::vector<int> fds() const { return {control_.fd(), monitor_ ? monitor_->fd() : -1}; }
  [[nodiscard]] Instant deadline() const;
  [[nodiscard]] Holding holding() const;

  void advance();
  // Gives the spare to a client. It breaks off its preparation at the next chance.
  Fd take_door();
  void retire(const std::string& why);

 private:
  enum class Stage { driver, asking_leave, context, rehearsal, measuring, idle, gone };

  void order(Stage stage, Message message);
  void on_report(const Message& report);
  void on_survey(const GpuSurvey& survey);
  void decide_on_context(const std::vector<Gpu>& gpus);
  void watch(const std::vector<Gpu>& gpus);
  void rehearse();
  void enter(Stage stage);
  [[nodiscard]] Neighbourhood look_around() const;

  Workshop& workshop_;
  std::shared_ptr<CommandState> command_;
  std::shared_ptr<TemplateProcess> parent_;
  Request request_;
  Ceiling goal_;
  Stage stage_ = Stage::driver;
  Channel control_;
  Fd door_;
  pid_t pid_ = 0;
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
