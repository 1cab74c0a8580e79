#include "trace/other_ends.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/process.hpp"
#include "trace/sockets.hpp"

namespace glowplug::trace {
namespace {

constexpr Seconds answer_lasts(2);

std::vector<int> children_of(int pid) {
  std::vector<int> children;
  const std::string tasks = fmt::format("/proc/{}/task", pid);
  if (!open_to_read(fmt::format("{}/{}/children", tasks, pid))) {  // a kernel need not have these files
    children = numbers_in_folder("/proc");
    std::erase_if(children, [&](int other) { return process_state(other).value_or(ProcessState()).parent != pid; });
    return children;
  }
  for (const int thread : numbers_in_folder(tasks)) {
    for (const std::string& child : words(read_start(fmt::format("{}/{}/children", tasks, thread)))) {
      children.push_back(static_cast<int>(parse_integer(child).value_or(0)));
    }
  }
  return children;
}

std::vector<int> descriptors_of(int pid, const std::string& file) {
  std::vector<int> numbers = numbers_in_folder(fmt::format("/proc/{}/fd", pid));
  std::erase_if(numbers, [&](int number) { return link_target(fmt::format("/proc/{}/fd/{}", pid, number)) != file; });
  return numbers;
}

// The kernel's list names the process that took the lock, which may have passed it on and ended.
int listed_holder(const std::string& path, int waiter) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return 0;
  const auto file = fmt::format("{:02x}:{:02x}:{}", major(status.st_dev), minor(status.st_dev), status.st_ino);
  for (const std::string& line : split(try_read_file("/proc/locks").value_or(""), '\n')) {
    const Strings fields = words(line);  // "1: FLOCK ADVISORY WRITE 123 fe:00:4711 0 EOF"; a waiter has one more
    if (fields.size() < 6 || fields[5] != file) continue;
    const int pid = static_cast<int>(parse_integer(fields[4]).value_or(0));
    const auto state = process_state(pid);
    if (pid != waiter && state && !state->has_ended()) return pid;
  }
  return 0;
}

int holder_of(const std::string& path, int waiter) {
  if (const int listed = listed_holder(path, waiter)) return listed;
  const Instant deadline = now() + Seconds(0.1);
  std::vector<int> processes = numbers_in_folder("/proc");
  std::ranges::sort(processes, std::greater());
  for (const int pid : processes) {
    if (now() > deadline) break;
    for (const int number : descriptors_of(pid, path)) {
      if (contains(read_start(fmt::format("/proc/{}/fdinfo/{}", pid, number)), "\nlock:")) return pid;
    }
  }
  return 0;
}

bool is_loopback(std::string_view host) {
  return host.starts_with("127.") || host == "::1" || host == "localhost";
}

}  // namespace

Wait OtherEnds::of_descriptor(int pid, const std::string& file, const probe::ThreadNotes* notes) {
  constexpr std::string_view socket = "socket:[";
  if (file.starts_with("/dev/pts/") || file.starts_with("/dev/tty")) return {Awaited::input, "the terminal"};
  if (file.starts_with(socket))
    return of_socket(pid, file.substr(socket.size(), file.size() - socket.size() - 1), notes);
  if (file.starts_with("pipe:")) return of_pipe(pid, file);
  if (file == "anon_inode:[pidfd]") return of_child(pid, -1);
  if (file == "anon_inode:[timerfd]") return {Awaited::timer, "a timer"};
  if (file.empty() || file.starts_with("anon_inode:")) return {};
  return {Awaited::pipe, (file.starts_with("/dev/") ? "the device " : "the pipe ") + file};
}

Wait OtherEnds::of_socket(int pid, const std::string& inode, const probe::ThreadNotes* notes) {
  Answer& answer = answers_[{0, inode}];
  if (answer.wait.on != Awaited::unknown) return answer.wait;
  // Many a socket serves for one short exchange.
  if (++answer.questions < 3) return {};
  ration_.spend_on([&] {
    for (const std::string_view table : {"udp", "udp6", "tcp", "tcp6"}) {
      const std::string text = try_read_file(fmt::format("/proc/{}/net/{}", pid, table)).value_or("");
      const auto found = internet_socket_in(text, inode);
      if (!found) continue;
      answer.wait = found->peer.empty()
                        ? listening_at(found->own_port)
                        : of_connection(table.starts_with("tcp") ? "TCP" : "UDP", found->peer, found->peer_port, notes);
      return;
    }
    answer.wait = {Awaited::pipe, "a local socket"};
  });
  return answer.wait;
}

Wait OtherEnds::of_connection(std::string_view protocol, const std::string& address, int port,
                              const probe::ThreadNotes* notes) {
  const std::string endpoint = endpoint_text(private_host(address), port);
  constexpr int dns_port = 53;
  if (port == dns_port) {
    const std::string server = fmt::format("DNS, {} {}", protocol, endpoint);
    return {Awaited::lookup, of_lookup("", server).name, server};
  }
  const std::string host = notes != nullptr ? text_of(notes->host) : "";
  const bool has_name = notes != nullptr && host != address && contains(text_of(notes->addresses), " " + address + " ");
  return {Awaited::network, fmt::format("{} connection to {}", protocol,
                                        has_name ? fmt::format("{} ({})", private_host(host), endpoint) : endpoint)};
}

Wait OtherEnds::of_lookup(const std::string& host, const std::string& server) {
  return {Awaited::lookup,
          fmt::format("name lookup{}{}", host.empty() ? "" : " of " + private_host(host),
                      server.empty() ? "" : " (" + server + ")"),
          host};
}

Wait OtherEnds::of_pipe(int pid, const std::string& pipe) {
  Answer& answer = answers_[{pid, pipe}];
  if (now() > answer.expires) {
    ration_.spend_on([&] {
      const std::vector<int> children = children_of(pid);
      const auto sharer =
          std::ranges::find_if(children, [&](int child) { return !descriptors_of(child, pipe).empty(); });
      answer = {.expires = now() + answer_lasts, .child = sharer != children.end() ? *sharer : 0};
    });
  }
  if (answer.child != 0) return of_child(pid, answer.child);
  const bool is_input = link_target(fmt::format("/proc/{}/fd/0", pid)) == pipe;
  return {Awaited::pipe, is_input ? "standard input" : "a pipe"};
}

Wait OtherEnds::of_child(int pid, int child) {
  if (child <= 0) {
    ration_.spend_on([&] {
      const std::vector<int> children = children_of(pid);
      if (!children.empty()) child = children.back();
    });
  }
  const std::string line = child > 0 ? command(child) : "";
  return {Awaited::child, line.empty() ? "a child process" : "child process `" + line + "`"};
}

Wait OtherEnds::of_lock(int pid, const std::string& path) {
  Answer& answer = answers_[{pid, path}];
  if (answer.wait.on == Awaited::unknown) answer.wait = {Awaited::lock, "lock on " + path};
  if (now() < answer.expires) return answer.wait;
  ration_.spend_on([&] {
    const int holder = holder_of(path, pid);
    answer.expires = now() + answer_lasts;
    if (holder == 0) return;
    answer.wait.name = fmt::format("lock on {}, held by process {} (`{}`)", path, holder, command(holder));
    answer.wait.subject = std::to_string(holder);
  });
  return answer.wait;
}

std::string OtherEnds::command(int pid) {
  std::string line = command_of(pid);
  if (const auto space = line.find(' '); space != std::string::npos) {
    private_texts_["`" + line + "`"] = "`" + line.substr(0, space) + " ...`";
  }
  return line;
}

std::string OtherEnds::private_host(const std::string& host) {
  if (!is_loopback(host)) private_texts_[host] = "PEER";
  return host;
}

Wait listening_at(int port) {
  return {Awaited::listener, fmt::format("others to connect to port {}", port)};
}

std::string text_of(const probe::NoteText& note) {
  return {note.data(), ::strnlen(note.data(), note.size())};
}

}  // namespace glowplug::trace
