#pragma once

#include <unistd.h>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "protocol/channel.hpp"

// How glowplug's processes find each other: by sockets in the user's private runtime folder.
namespace glowplug {

// argv[0] of a keeper. It finds its listening socket on descriptor 3, and its socket's path in this variable.
constexpr const char* keeper_title = "glowplug: keeper";
constexpr const char* keeper_socket_variable = "GLOWPLUG_KEEPER_SOCKET";
constexpr const char* keeper_owner_variable = "GLOWPLUG_KEEPER_OWNER";
constexpr int keeper_listener_fd = 3;

// A keeper serves the callers that share its confinement. A spare can join only a process group of its own session,
// and reach only that session's terminal; and nothing may outlive a batch job.
class KeeperAddress {
 public:
  // Make it in the caller's process. A fork may use it.
  explicit KeeperAddress(Environment environment);

  [[nodiscard]] bool is_in_batch_job() const { return is_in_batch_job_; }
  [[nodiscard]] bool stays_in_session() const { return has_terminal_ || is_in_batch_job_; }
  // The process with which the caller's terminal or job ends; 0 if it cannot be seen.
  [[nodiscard]] pid_t session_owner() const { return session_owner_; }

  enum class For { spares, templates };
  // Closed if there is none.
  [[nodiscard]] Channel connect(For what) const;
  // Throws if it cannot.
  [[nodiscard]] Channel connect_or_start(For what) const;

 private:
  [[nodiscard]] bool needs_own_session(For what) const;
  [[nodiscard]] std::string socket_name(For what) const;

  Environment environment_;
  pid_t parent_ = ::getppid();
  bool has_terminal_;
  bool is_in_batch_job_;
  pid_t session_owner_;
};

// A preparer's socket. While its run may be using the GPU it has a second name.
struct PreparerSocket {
  Fd listener;
  fs::path path;
  fs::path gpu_path;
};
PreparerSocket listen_as_preparer(const Environment& environment, bool uses_gpu);

// These remove the sockets that nobody listens on. Only processes that speak this build's protocol count, but for the
// last, which can only be signalled.
std::vector<Channel> connect_to_all_preparers(const fs::path& runtime);
std::vector<Channel> connect_to_all_keepers(const fs::path& runtime);
bool is_any_run_on_a_gpu(const fs::path& runtime);
std::vector<Channel> connect_to_keepers_of_any_version(const fs::path& runtime);

// The file into which the run with this journal records its GPU operators.
fs::path operator_record(const Environment& environment, const std::string& command, int journal);

// Of the names that a killed process can leave, those that no search for a preparer or a keeper comes upon. The
// preparers and keepers must have been stopped, since their records go too.
void remove_leftovers(const fs::path& runtime);

}  // namespace glowplug
