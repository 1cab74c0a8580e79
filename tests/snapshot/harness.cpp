// A library to preload: it resumes the snapshot that RESUME names, and lets a program save itself.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "probe/snapshot/snapshot.hpp"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

using namespace glowplug::snapshot;

Outcome outcome;

void report(const char* what, const char* why, int error, const char* path) {
  ::dprintf(STDERR_FILENO, "%s: %s (%d) %s\n", what, why, error, path);
}

__attribute__((constructor)) void on_load(int count, char** arguments) {
  const char* path = std::getenv("RESUME");
  if (path == nullptr) return prepare_for_saving();
  const int file = ::open(path, O_RDONLY | O_CLOEXEC);
  const Failure failure = resume(file, {count, arguments, environ, {1, 2, 3, ::getpid()}});
  ::close(file);
  if (std::strcmp(failure.why, "collision") == 0 && std::getenv("COLLIDED_TWICE") == nullptr) {
    ::setenv(std::getenv("COLLIDED") != nullptr ? "COLLIDED_TWICE" : "COLLIDED", "1", 1);
    ::execv("/proc/self/exe", arguments);
  }
  report("not resumed", failure.why, failure.error, failure.path);
}

}  // namespace

// Returns an Outcome::Kind.
EXPORTED int harness_save(const char* path) {
  const int file = ::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  outcome = save(file);
  if (outcome.kind == Outcome::failed) report("not saved", outcome.why, outcome.error, outcome.path);
  if (outcome.kind != Outcome::resumed) ::close(file);
  return outcome.kind;
}

EXPORTED void harness_unblock() {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_UNBLOCK, &all, nullptr);
}

EXPORTED const char* harness_argument(int index) {
  return index < outcome.start.count ? outcome.start.arguments[index] : nullptr;
}

EXPORTED long harness_word(int index) {
  return outcome.start.words[index];
}
