#pragma once

#include <memory>

#include "base/channel.hpp"
#include "run/holdings.hpp"
#include "run/keeper/judgement.hpp"
#include "run/keeper/plan.hpp"
#include "run/keeper/watch_list.hpp"

namespace glowplug {

// What the keeper's parts share.
struct Workshop {
  fs::path runtime;
  Fd probe;
  // Processes that have been killed, or have finished, and have not been reaped yet.
  std::set<pid_t> dying;

  void kill(pid_t pid);
};

// The folder of the bytecode cache, or "" if there can be none.
std::string bytecode_folder(const Environment& environment);

// The keeper's side of a template. It first has any missing bytecode compiled, then builds, starting again each time
// that a module has to be left out.
class TemplateProcess {
 public:
  enum class State { compiling, building, ready, gone };

  // Without a plan it only compiles.
  TemplateProcess(Workshop& workshop, Request request, std::optional<Plan> plan, const Strings& uncompiled,
                  Seconds run_time);
  TemplateProcess(const TemplateProcess&) = delete;
  TemplateProcess& operator=(const TemplateProcess&) = delete;
  ~TemplateProcess() { retire(""); }

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool is_preparing() const { return state_ < State::ready; }
  [[nodiscard]] const std::string& why_gone() const { return why_gone_; }
  [[nodiscard]] const std::string& identity() const { return identity_; }
  [[nodiscard]] Plan plan() const { return plan_.value_or(Plan()); }
  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const ImportGuards& guards() const { return guards_; }
  [[nodiscard]] const Strings& libraries() const { return libraries_; }
  [[nodiscard]] Seconds build_time() const { return build_time_; }
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::vector<int> fds() const;
  [[nodiscard]] Instant deadline() const { return deadline_; }
  [[nodiscard]] Holding holding() const;

  // Handles what has arrived or expired. Returns its reports on its children.
  std::vector<Message> advance();
  // Installed modules that runs import for themselves. An edit to one may change what a preloaded module would see.
  void watch_too(const Strings& files);
  // Retires it if something that it was made from has changed.
  bool check_freshness(const Request& request);
  // The fork gets these sockets: the door for a client and, for a spare, one to the keeper.
  bool fork(const std::vector<int>& sockets);
  void keep_for(const Settings& settings);
  void retire(const std::string& why);

 private:
  struct Python {
    pid_t pid;
    Channel channel;
  };

  [[nodiscard]] Python start_python() const;
  void build();
  void on_left_out(const Message& report);
  void on_ready(const Message& report);
  void stamp_files();

  Workshop& workshop_;
  Request request_;
  std::optional<Plan> plan_;
  std::string identity_;
  Seconds time_limit_;
  State state_ = State::compiling;
  std::vector<Python> compilers_;
  pid_t pid_ = 0;
  Channel channel_;
  int attempts_ = 0;
  timespec started_at_{};
  Instant last_used_ = now();
  Instant deadline_;
  Seconds build_time_{};
  Strings left_out_;
  ImportGuards guards_;
  Strings libraries_;
  std::set<std::string> files_;
  Strings folders_;
  WatchList watched_;
  std::string why_gone_;
};

}  // namespace glowplug
