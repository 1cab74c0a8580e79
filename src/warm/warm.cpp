#include "warm/warm.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "host/state_folders.hpp"
#include "prepare/ahead.hpp"
#include "profile/read_ahead.hpp"
#include "snapshot/store.hpp"
#include "warm/bytecode.hpp"
#include "warm/file_lists.hpp"
#include "warm/kernels.hpp"

namespace glowplug::warm {
namespace {

// Where locks do not work, the work is merely done twice.
Fd take_turn(const Options& options) {
  const fs::path path = private_subfolder(cache_folder(options.environment), warmed_subfolder) / "lock";
  Fd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    options.notify("Waiting for another `glowplug warm` on this machine.");
    ::flock(lock.get(), LOCK_EX);
  }
  return lock;
}

SnapshotResult build_snapshot(Request request, const Options& options) {
  // A shared home is a cluster's, whose jobs have no terminal. Some imports, such as that of tokenizers, ask.
  if (Store(request.invocation).has_shared_home()) {
    request.invocation.terminals = 0;
    request.invocation.window.clear();
  }
  Visitors visitors(options.show_activity());
  const auto result = prepare_ahead(request, visitors);
  const auto* provided = std::get_if<Provided>(&result);
  if (provided == nullptr) return {.why_not_on_disk = std::get<Reason>(result)};
  const Snapshot& snapshot = provided->snapshot;
  const fs::path path = snapshot.is_template ? "" : Store(request.invocation).path_of(snapshot.name);
  return {snapshot.manifest, path, size_in_mib(snapshot.file.get()), provided->is_new, provided->why_in_memory};
}

}  // namespace

Result warm(const Options& options) {
  for (const auto& path : options.paths) {
    if (::access(path.c_str(), R_OK) != 0) throw errno_error("cannot read " + printable(path));
  }
  const Fd turn = take_turn(options);
  Profile wanted = options.profile.value_or(Profile());
  Strings& files = wanted.files;
  if (!options.profile && options.python) files = importable_files(*options.python);
  const Strings named = files_under(options.paths);
  files.insert(files.end(), named.begin(), named.end());

  Result result{.files_fetched = files.size()};
  fetch_files(wanted);
  if (options.python) result.bytecode = compile_bytecode(files, *options.python, options);
  result.kernels = compile_kernels(code_files(files, options.paths, options.environment), options);
  if (options.request) result.snapshot = build_snapshot(*options.request, options);
  return result;
}

}  // namespace glowplug::warm
