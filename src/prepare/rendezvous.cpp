#include "prepare/rendezvous.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>

#include "base/error.hpp"
#include "base/file_stamp.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "host/confinement.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

// A home may be shared by many hosts, and none may touch another's sockets.
std::string host_prefix() {
  std::string host(256, '\0');
  if (const auto boot = try_read_file("/proc/sys/kernel/random/boot_id")) {
    host = *boot;
  } else {
    ::gethostname(host.data(), host.size() - 1);
  }
  return digest(host).substr(0, 8) + "-";
}

std::string protocol_prefix() {
  return host_prefix() + protocol::schema_digest + "-";
}

std::string record_prefix() {
  return host_prefix() + "operators-";
}

std::string unique_stem() {
  return fmt::format("{}{}-{:x}", protocol_prefix(), ::getpid(), wall_clock_ns());
}

constexpr std::string_view draft_ending = ".draft";

// An address holds 107 bytes, so the folder is named by a descriptor.
class SocketFolder {
 public:
  explicit SocketFolder(const fs::path& path)
      : folder_(::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) {}

  [[nodiscard]] Channel connect(const std::string& name) const {
    Channel channel(Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    const sockaddr_un address = address_of(name);
    if (::connect(channel.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      if (errno == ECONNREFUSED) ::unlinkat(folder_.get(), name.c_str(), 0);
      return {};
    }
    if (!channel.peer_is_this_user() || !is_ours(".") || !is_ours(name.c_str()))
      throw Error("another user is listening on " + name);
    return channel;
  }

  // Nothing if another client was first. The name appears only once the socket accepts connections.
  [[nodiscard]] Fd listen(const std::string& name) const {
    // Whoever sweeps the folder takes a draft that does not listen yet for a dead one.
    for (int tries = 0; tries < 3; ++tries) {
      Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
      if (publish(socket, name)) return socket;
      if (errno == EEXIST) return {};
      if (errno != ENOENT) break;
    }
    throw errno_error("cannot make a socket in glowplug's runtime folder");
  }

 private:
  [[nodiscard]] bool publish(const Fd& socket, const std::string& name) const {
    const std::string draft = unique_stem().append(draft_ending);
    const sockaddr_un address = address_of(draft);
    const bool is_published = ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                              ::fchmodat(folder_.get(), draft.c_str(), 0600, 0) == 0 &&
                              ::listen(socket.get(), SOMAXCONN) == 0 &&
                              ::linkat(folder_.get(), draft.c_str(), folder_.get(), name.c_str(), 0) == 0;
    const int cause = errno;
    ::unlinkat(folder_.get(), draft.c_str(), 0);
    errno = cause;
    return is_published;
  }

  // gVisor says of every peer that it is this user. A name that is gone was a keeper's that is leaving.
  [[nodiscard]] bool is_ours(const char* name) const {
    struct stat status{};
    return ::fstatat(folder_.get(), name, &status, AT_SYMLINK_NOFOLLOW) != 0 || status.st_uid == ::geteuid();
  }

  [[nodiscard]] sockaddr_un address_of(const std::string& name) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    fmt::format_to_n(address.sun_path, sizeof address.sun_path - 1, "/proc/self/fd/{}/{}", folder_.get(), name);
    return address;
  }

  Fd folder_;
};

// Slurm's step daemon outlives the leader of its session.
pid_t oldest_in_session() {
  const pid_t session = ::getsid(0);
  if (session <= 0 || !process_state(session).value_or(ProcessState{'X'}).has_ended()) return session;
  pid_t oldest = ::getpid();
  for (pid_t parent = ::getppid(); parent > 0 && ::getsid(parent) == session;
       parent = process_state(parent).value_or(ProcessState()).parent)
    oldest = parent;
  return oldest;
}

// It holds none of the caller's descriptors and no folder, and is nobody's child: the program must not find it.
void start_keeper(const Fd& listener, const fs::path& socket, bool has_own_session, pid_t owner,
                  const Environment& callers) {
  // It outlives the run, and so gets none of its variables but those by which it finds the driver and its own files.
  Environment environment;
  for (const char* name : {"GLOWPLUG_HOME", "HOME", "XDG_CACHE_HOME", "LD_LIBRARY_PATH"}) {
    if (const auto value = callers.get(name)) environment.set(name, *value);
  }
  environment.set(keeper_socket_variable, socket.string());
  environment.set(keeper_owner_variable, std::to_string(owner));
  reap(fork_child([&] {
    has_own_session ? ::setpgid(0, 0) : ::setsid();
    const int kept = ::fcntl(listener.get(), F_DUPFD, keeper_listener_fd + 1);
    close_descriptors_except({kept});
    for (int fd = 0; fd < keeper_listener_fd; ++fd) ::open("/dev/null", O_RDWR);
    ::dup2(kept, keeper_listener_fd);
    ::close(kept);
    if (::chdir("/") == 0 && ::fork() == 0) exec_program("/proc/self/exe", {keeper_title}, environment);
    return 0;
  }));
}

std::vector<Channel> connect_to_all(const fs::path& folder, const std::string& prefix, std::string_view ending) {
  std::vector<Channel> channels;
  const SocketFolder sockets(folder);
  for (const auto& name : list_folder(folder)) {
    if (!name.starts_with(prefix) || !name.ends_with(ending)) continue;
    if (Channel channel = sockets.connect(name)) channels.push_back(std::move(channel));
  }
  return channels;
}

}  // namespace

KeeperAddress::KeeperAddress(Environment environment)
    : environment_(std::move(environment)),
      has_terminal_(has_controlling_terminal()),
      is_in_batch_job_(!batch_job_variable(environment_).empty()),
      session_owner_(is_in_batch_job_ ? oldest_in_session() : ::getsid(0)) {}

bool KeeperAddress::needs_own_session(For what) const {
  return what == For::spares ? stays_in_session() : is_in_batch_job_;
}

std::string KeeperAddress::socket_name(For what) const {
  Strings facts = describe_confinement(parent_);
  facts.push_back(FileStamp::of("/proc/self/exe").text());
  if (needs_own_session(what)) facts.push_back(fmt::format("session {}", ::getsid(0)));
  return protocol_prefix() + digest_of_parts(facts).substr(0, 20) + ".socket";
}

Channel KeeperAddress::connect(For what) const {
  return SocketFolder(runtime_folder(environment_)).connect(socket_name(what));
}

Channel KeeperAddress::connect_or_start(For what) const {
  const fs::path path = runtime_folder(environment_);
  make_private_folder(path);
  const SocketFolder folder(path);
  const std::string name = socket_name(what);
  if (Channel channel = folder.connect(name)) return channel;
  const Fd listener = folder.listen(name);
  Channel channel = folder.connect(name);  // first, so that the keeper does not find itself idle and leave
  if (listener) start_keeper(listener, path / name, needs_own_session(what), session_owner_, environment_);
  if (!channel) throw Error("its keeper could not be reached");
  return channel;
}

PreparerSocket listen_as_preparer(const Environment& environment, bool uses_gpu) {
  const fs::path folder = runtime_folder(environment);
  make_private_folder(folder);
  const std::string stem = unique_stem();
  PreparerSocket socket{SocketFolder(folder).listen(stem + ".preparer"), folder / (stem + ".preparer")};
  if (uses_gpu && ::link(socket.path.c_str(), (folder / (stem + ".gpu")).c_str()) == 0)
    socket.gpu_path = folder / (stem + ".gpu");
  return socket;
}

std::vector<Channel> connect_to_all_preparers(const fs::path& runtime) {
  return connect_to_all(runtime, protocol_prefix(), ".preparer");
}

std::vector<Channel> connect_to_all_keepers(const fs::path& runtime) {
  return connect_to_all(runtime, protocol_prefix(), ".socket");
}

bool is_any_run_on_a_gpu(const fs::path& runtime) {
  return !connect_to_all(runtime, protocol_prefix(), ".gpu").empty();
}

fs::path operator_record(const Environment& environment, const std::string& command, int journal) {
  return runtime_folder(environment) / fmt::format("{}{}-{}", record_prefix(), command.substr(0, 8), journal);
}

void remove_leftovers(const fs::path& runtime) {
  for (const std::string_view ending : {std::string_view(".gpu"), draft_ending})
    connect_to_all(runtime, host_prefix(), ending);
  const std::string prefix = record_prefix();
  for (const auto& name : list_folder(runtime)) {
    if (name.starts_with(prefix)) ::unlink((runtime / name).c_str());
  }
}

std::vector<Channel> connect_to_keepers_of_any_version(const fs::path& runtime) {
  return connect_to_all(runtime, host_prefix(), ".socket");
}

}  // namespace glowplug
