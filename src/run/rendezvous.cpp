#include "run/rendezvous.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>

#include "base/error.hpp"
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

std::string own_socket_name(bool has_own_session) {
  Strings facts = describe_confinement();
  struct stat program{};
  ::stat("/proc/self/exe", &program);
  facts.push_back(
      fmt::format("{} {} {}.{}", program.st_ino, program.st_size, program.st_mtim.tv_sec, program.st_mtim.tv_nsec));
  if (has_own_session) facts.push_back(fmt::format("session {}", ::getsid(0)));
  return host_prefix() + digest_of_parts(facts).substr(0, 20) + ".socket";
}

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
    if (!channel.peer_is_this_user()) throw Error("another user is listening on " + name);
    return channel;
  }

  // Nothing if another client was first. The name appears only once the socket accepts connections.
  [[nodiscard]] Fd listen(const std::string& name) const {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const std::string draft = fmt::format("{}.{}", name, ::getpid());
    const sockaddr_un address = address_of(draft);
    const bool is_published = ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                              ::fchmodat(folder_.get(), draft.c_str(), 0600, 0) == 0 &&
                              ::listen(socket.get(), SOMAXCONN) == 0 &&
                              ::linkat(folder_.get(), draft.c_str(), folder_.get(), name.c_str(), 0) == 0;
    const int cause = errno;
    ::unlinkat(folder_.get(), draft.c_str(), 0);
    errno = cause;
    if (!is_published && cause != EEXIST) throw errno_error("cannot make a socket in glowplug's runtime folder");
    return is_published ? std::move(socket) : Fd();
  }

 private:
  [[nodiscard]] sockaddr_un address_of(const std::string& name) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    fmt::format_to_n(address.sun_path, sizeof address.sun_path - 1, "/proc/self/fd/{}/{}", folder_.get(), name);
    return address;
  }

  Fd folder_;
};

// It holds none of the caller's descriptors and no folder, and is nobody's child: the program must not find it.
void start_keeper(const Fd& listener, const fs::path& socket, bool has_own_session, Environment environment) {
  environment.set(keeper_socket_variable, socket.string());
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

}  // namespace

bool needs_own_session(const Environment& environment) {
  return has_controlling_terminal() || !batch_job_variable(environment).empty();
}

Channel connect_to_own_keeper(const Environment& environment) {
  const fs::path path = runtime_folder(environment);
  make_private_folder(path);
  const SocketFolder folder(path);
  const bool has_own_session = needs_own_session(environment);
  const std::string name = own_socket_name(has_own_session);
  if (Channel channel = folder.connect(name)) return channel;
  const Fd listener = folder.listen(name);
  Channel channel = folder.connect(name);  // first, so that the keeper does not find itself idle and leave
  if (listener) start_keeper(listener, path / name, has_own_session, environment);
  if (!channel) throw Error("its keeper could not be reached");
  return channel;
}

std::vector<Channel> connect_to_all_keepers(const fs::path& folder) {
  std::vector<Channel> keepers;
  const SocketFolder sockets(folder);
  const std::string prefix = host_prefix();
  for (const auto& name : list_folder(folder)) {
    if (!name.starts_with(prefix) || !name.ends_with(".socket")) continue;
    if (Channel channel = sockets.connect(name)) keepers.push_back(std::move(channel));
  }
  return keepers;
}

}  // namespace glowplug
