#pragma once

#include <map>

#include "probe/trace/thread_notes.hpp"
#include "trace/process_files.hpp"
#include "trace/wait.hpp"

namespace glowplug::trace {

// Finds out who or what is at the other end of a wait. The kernel's tables are slow to read, so answers are kept.
class OtherEnds {
 public:
  // `notes` may be null. Unknown for a descriptor that says nothing, such as an eventfd, and for a socket until it has
  // been asked about a few times.
  Wait of_descriptor(int pid, const std::string& file, const probe::ThreadNotes* notes);
  Wait of_lock(int pid, const std::string& path);
  // `child` is as waitpid() takes it.
  Wait of_child(int pid, int child);
  Wait of_connection(std::string_view protocol, const std::string& address, int port, const probe::ThreadNotes* notes);
  Wait of_lookup(const std::string& host, const std::string& server);
  // Remembers that its arguments are private.
  std::string command(int pid);

  // Texts in the names that a public report must not show, and what stands for each.
  [[nodiscard]] const std::map<std::string, std::string>& private_texts() const { return private_texts_; }

 private:
  Wait of_socket(int pid, const std::string& inode, const probe::ThreadNotes* notes);
  Wait of_pipe(int pid, const std::string& pipe);
  std::string private_host(const std::string& host);

  struct Answer {
    Wait wait;
    Instant expires;
    int child = 0;  // whose command may yet change
    int questions = 0;
  };
  std::map<std::pair<int, std::string>, Answer> answers_;
  std::map<std::string, std::string> private_texts_;
  Ration ration_{0.01};
};

Wait listening_at(int port);
// The program may have scribbled on it.
std::string text_of(const probe::NoteText& note);

}  // namespace glowplug::trace
