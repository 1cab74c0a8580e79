#include "report/reasons.hpp"

#include <fmt/format.h>

namespace glowplug {
namespace {

struct Wording {
  std::string evidence;
  std::string fix;
};

constexpr const char* next_is_prepared = "Nothing: the next such run is prepared.";
constexpr const char* allow_spare = "Set GLOWPLUG_SPARES=always to allow a spare all the same.";

std::string reader_of(const Reason& reason) {
  return reason.module.empty() || reason.module == "site" ? "Python reads it as it starts"
                                                          : reason.module + " reads it as it is imported";
}

std::string either(const std::string& text, const std::string& otherwise) {
  return text.empty() ? otherwise : text;
}

Wording about_late_module(const Reason& reason) {
  const bool is_through_another = !reason.subject.starts_with(reason.module);
  return {
      fmt::format("{} is imported in every run: {}{}", reason.module, reason.detail,
                  is_through_another ? fmt::format(", and {} imports it", reason.subject) : ""),
      fmt::format(
          "Import {} only where it is needed, or not at all.{}", reason.subject,
          reason.detail.starts_with(protocol::it_prints) ? " Or keep it quiet, if it has a setting for that." : "")};
}

Wording about_slow_exit(const Reason& reason) {
  const std::string start = "its exit took every module apart, since ";
  if (reason.subject.empty()) return {start + reason.detail};
  if (reason.module.empty())
    return {fmt::format("{}a file{} was still open for writing", start,
                        reason.subject == "*" ? "" : " named " + reason.subject),
            "If the program opens it, close it before the end."};
  return {fmt::format("{}a module still held a {}.{}, which has a finaliser", start, reason.module, reason.subject),
          "If the program makes that object, let go of it before the end."};
}

Wording about_preparation(const Reason& reason) {
  const auto& [id, subject, module, detail, place, seconds] = reason;
  switch (id) {
    case ReasonId::highest_level:
      return {"this is the highest level"};
    case ReasonId::setting:
      return {detail, "Raise that setting, or remove it."};
    case ReasonId::disabled:
      return {"GLOWPLUG_DISABLE is set", "Unset it."};
    case ReasonId::not_python:
      return {"the command is not CPython 3.8 to 3.15",
              fmt::format("A Python that {} starts is a run of its own, and `glowplug why` then tells of that. If it "
                          "does not, put `glowplug` just before that `python`.",
                          either(subject, "it"))};
    case ReasonId::not_followed:
      return {fmt::format("glowplug cannot follow {} to a Python: {}", subject, detail),
              fmt::format("Type `{} ... glowplug python ...`, or run `glowplug enable` in that Python's environment.",
                          subject)};
    case ReasonId::temporary_environment:
      return {"uv has made this environment for one run, and it could not be given a name that lasts",
              "Put the packages into the project with `uv add`, or into the script with `uv add --script`."};
    case ReasonId::needs_fresh_python:
      return {detail, "Run a script, a module or -c, without that."};
    case ReasonId::unusual_caller:
      return {detail};
    case ReasonId::own_failure:
      return {"glowplug could not prepare it: " + either(detail, "it has no record of the run")};
    case ReasonId::first_run:
      return {"this is the first run, which is observed", "Run `glowplug warm -- COMMAND` to prepare a first run too."};
    case ReasonId::not_built_yet:
      return {"its snapshot had not been built yet", "`glowplug status --wait` returns once it is."};
    case ReasonId::was_stopped:
      return {"the run before it was stopped, so it was observed afresh", next_is_prepared};
    case ReasonId::little_to_gain:
      return {"it imports so little that a snapshot would save next to nothing"};
    case ReasonId::start_up_code:
      return {detail, "Do that in the program, or leave it out."};
    case ReasonId::build_failed:
      return {"no snapshot could be built: " + detail};
    case ReasonId::snapshot_gone:
      return {"its snapshot was no longer there", next_is_prepared};
    case ReasonId::snapshot_damaged:
      return {fmt::format("its snapshot {} was damaged", subject), next_is_prepared};
    case ReasonId::snapshot_unsafe:
      return {fmt::format("its snapshot {} is someone else's, or others can write it", subject),
              "Run `glowplug cache clear`."};
    case ReasonId::resume_failed:
      return {
          fmt::format("its snapshot could not be resumed: {}{}", detail, subject.empty() ? "" : " (" + subject + ")")};
    case ReasonId::variable_changed:
      return {fmt::format("{} has changed, and {}", subject, reader_of(reason)), next_is_prepared};
    case ReasonId::file_changed:
      return {subject + " has changed since its snapshot was built", next_is_prepared};
    case ReasonId::packages_changed:
      return {fmt::format("a package that its imports look for has come or gone in {}", subject), next_is_prepared};
    case ReasonId::folder_changed:
      return {"the current folder is another, and " + reader_of(reason), next_is_prepared};
    case ReasonId::stream_changed:
      return {"the terminal, or its size, is another, and " + reader_of(reason), next_is_prepared};
    case ReasonId::arguments_changed:
      return {"the command line has changed, and " + reader_of(reason), next_is_prepared};
    case ReasonId::machine_changed:
      return {fmt::format("the {} is not that of its snapshot", subject), next_is_prepared};
    case ReasonId::module_moved:
    case ReasonId::library_changed:
      return {detail, next_is_prepared};
    case ReasonId::state_changed:
      return {module.empty() ? detail : fmt::format("{} had been preloaded, but {}", module, detail), next_is_prepared};
    case ReasonId::risk_open:
      return {fmt::format(
                  "the program had its first effect while it could still change {}, which {} reads as it is imported",
                  either(subject, "a setting"), either(module, "a module")),
              fmt::format("Set {} before the program prints or writes anything.", either(subject, "it"))};
    case ReasonId::import_skipped:
      return {fmt::format("the program did not import {} where it used to, and its snapshot had",
                          module.empty() ? subject : module),
              next_is_prepared};
    case ReasonId::late_module:
      return about_late_module(reason);
    case ReasonId::new_import:
      return {module + " was not in its snapshot yet", next_is_prepared};
    case ReasonId::slow_exit:
      return about_slow_exit(reason);
    case ReasonId::holds_secret:
      return {fmt::format("its snapshot stays in memory, since {} reads {}, which may be secret", module,
                          either(subject, "the arguments")),
              "Keep that from the import, if it has no need of it."};
    case ReasonId::serves_network:
      return {
          "its snapshot stays in memory, since it may serve other machines and a stored one repeats its address layout",
          "Set GLOWPLUG_SNAPSHOTS=always to store it all the same."};
    case ReasonId::no_room:
      return {fmt::format("its snapshot could not be stored in {}: {}", subject, detail),
              "Make room there, or set XDG_CACHE_HOME to a larger disk."};
    default:
      return {"snapshots is set to never, so it can only be held in memory", "Set GLOWPLUG_SNAPSHOTS=auto."};
  }
}

Wording about_gpu(const Reason& reason) {
  const auto& [id, subject, module, detail, place, seconds] = reason;
  switch (id) {
    case ReasonId::no_gpu:
      return {"the program does not use a GPU"};
    case ReasonId::notebook:
      return {"any cell of a notebook may yet choose the GPU"};
    case ReasonId::several_ranks:
      return {"it is one of several ranks, each of which chooses its own GPU"};
    case ReasonId::child_process:
      return {"it is a program's child, which starts the GPU itself"};
    case ReasonId::spares_off:
      return {"spares is set to never", "Set GLOWPLUG_SPARES=auto to allow a spare."};
    case ReasonId::long_run:
      return {"the last run was so long that no spare was made"};
    case ReasonId::chooses_gpu:
      return {either(detail, fmt::format("the program sets {}, which is read as the GPU starts", subject)),
              subject.empty() ? next_is_prepared
                              : fmt::format("Set {} before the program writes anything, or in the shell.", subject)};
    case ReasonId::child_uses_gpu:
      return {either(detail, "a child that is forked before the program's first CUDA call uses CUDA"),
              detail.empty() ? "Start such children with the spawn method." : next_is_prepared};
    case ReasonId::spare_not_ready:
      return {"the spare was not ready yet", "`glowplug status --wait` returns once it is."};
    case ReasonId::spare_left:
      return {"the spare had left: " + detail};
    case ReasonId::spare_failed:
      return {"the spare failed: " + detail};
    case ReasonId::no_context:
      return {"the program asks about GPUs but puts nothing on one"};
    case ReasonId::no_operators:
      return {"the program runs no operators that can be rehearsed"};
    case ReasonId::batch_job:
      return {fmt::format("this is a batch job or CI ({} is set)", subject), allow_spare};
    case ReasonId::user_logged_in:
    case ReasonId::gpu_shared:
    case ReasonId::gpu_unknown:
    case ReasonId::gpu_small:
      return {detail, allow_spare};
    default:
      return {detail};
  }
}

Wording wording_of(const Reason& reason) {
  return reason.id < ReasonId::no_gpu ? about_preparation(reason) : about_gpu(reason);
}

}  // namespace

std::string evidence_of(const Reason& reason) {
  return wording_of(reason).evidence + (reason.place.empty() ? "" : " (" + reason.place + ")");
}

std::string fix_of(const Reason& reason) {
  return wording_of(reason).fix;
}

}  // namespace glowplug
