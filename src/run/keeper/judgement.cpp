#include "run/keeper/judgement.hpp"

#include <fmt/format.h>

#include "base/files.hpp"
#include "host/ranks.hpp"

namespace glowplug {
namespace {

using Kind = RiskyLine::Kind;

bool starts_with_any(const std::string& text, const Strings& starts) {
  return std::ranges::any_of(starts, [&](const auto& start) { return text.starts_with(start); });
}

bool is_read_as_the_gpu_starts(const std::string& variable) {
  return starts_with_any(variable, {"CUDA_", "CUBLAS", "CUDNN", "NVIDIA_", "PYTORCH_", "TORCH_"}) &&
         variable != "CUDA_MODULE_LOADING" && variable != "CUDA_HOME";
}

bool differ(const Request& one, const Request& other, const std::string& variable) {
  return one.environment.get(variable) != other.environment.get(variable);
}

bool arguments_differ(const Request& one, const Request& other) {
  if (one.is_kernel()) return false;  // each has a connection file of its own
  return !std::equal(one.python.argv.begin() + 1, one.python.argv.end(), other.python.argv.begin() + 1,
                     other.python.argv.end());
}

bool mentions_a_gpu(const Request& request) {
  const std::string arguments = lowercase(join(request.python.argv, " "));
  return std::ranges::any_of(Strings{"gpu", "cuda", "device", "rank"},
                             [&](const auto& word) { return contains(arguments, word); });
}

// What must be given up if this line may now do something else.
void distrust(const RiskyLine& line, const Profile& profile, const ImportGuards& guards, const std::string& cause,
              Ceiling& ceiling) {
  switch (line.kind) {
    case Kind::variable:
      if (line.variable.empty() || guards.covers(line.variable)) {
        ceiling.lower_to(Level::plain, fmt::format("{}, and the program sets {}", cause,
                                                   line.variable.empty() ? "variables" : line.variable));
      } else if (is_read_as_the_gpu_starts(line.variable)) {
        ceiling.lower_to(Level::fork, fmt::format("{}, and the program sets {}", cause, line.variable));
      }
      return;
    case Kind::search_path:
      return ceiling.lower_to(Level::plain, cause + ", and the program changes where modules are found");
    case Kind::fork:
      return ceiling.lower_to(Level::fork, cause + ", and the program starts processes");
    case Kind::tuning:
      return ceiling.lower_to(Level::fork, cause + ", and the program sets cudnn.benchmark");
    case Kind::device:
      if (profile.visible_gpus > 1) ceiling.lower_to(Level::fork, cause + ", and the program chooses among GPUs");
  }
}

bool is_local_module(const std::string& module, const std::string& importer) {
  const std::string beside = fs::path(importer).parent_path() / split(module, '.').front();
  std::error_code ignored;
  return module.starts_with('.') || fs::exists(beside + ".py", ignored) || fs::exists(beside + "/__init__.py", ignored);
}

// Imports may be added. One that is gone, has moved or follows other calls might have left something in the template.
void judge_imports(const std::string& path, const SourceFacts& before, const SourceFacts& now, Ceiling& ceiling) {
  auto expected = before.imports.begin();
  for (const ImportLine& line : now.imports) {
    if (expected != before.imports.end() && line == *expected) {
      ++expected;
    } else if (is_local_module(line.module, path)) {
      ceiling.lower_to(Level::plain,
                       fmt::format("{} now imports your module {}, which has not been seen to run", path, line.module));
    }
  }
  if (expected != before.imports.end())
    ceiling.lower_to(Level::plain, fmt::format("an edit to {} has changed how {} is imported", path, expected->module));
}

}  // namespace

bool ImportGuards::covers(const std::string& variable) const {
  // Shells change these from one command to the next, and a module that wants one asks for it by name.
  const bool is_noise = variable == "_" || variable == "OLDPWD" || variable == "PWD" || variable == "SHLVL";
  return variables.contains(variable) || (!is_noise && starts_with_any(variable, prefixes));
}

std::string broken_guard(const ImportGuards& guards, const Request& built_for, const Request& request) {
  if (built_for.interpreter_id() != request.interpreter_id())
    return "a variable that Python reads as it starts has changed";
  for (const Request* each : {&built_for, &request}) {
    for (const auto& name : each->environment.names()) {
      if (guards.covers(name) && differ(built_for, request, name))
        return name + " has changed, and a preloaded module reads it";
    }
  }
  const std::pair<const char*, bool> circumstances[] = {
      {"folder", built_for.folder != request.folder},
      {"terminals", built_for.terminals != request.terminals},
      {"terminal_size", built_for.terminal_size != request.terminal_size || built_for.terminals != request.terminals},
      {"script", built_for.python.argv.front() != request.python.argv.front()},
      {"arguments", built_for.python.argv != request.python.argv}};
  for (const auto& [name, has_changed] : circumstances) {
    if (has_changed && guards.circumstances.contains(name))
      return fmt::format("a preloaded module looks at the {}, which changed", join(split(name, '_'), " "));
  }
  return "";
}

bool has_been_edited(const Profile& profile, const Sources& sources) {
  return std::ranges::any_of(profile.sources,
                             [&](const auto& known) { return sources.at(known.first).digest != known.second.digest; });
}

Ceiling judge_changes(const Profile& profile, const Sources& sources, const ImportGuards& guards,
                      const Request& learned_from, const Request& request) {
  std::string cause = has_been_edited(profile, sources) ? "the code has been edited" : "";
  if (arguments_differ(learned_from, request)) cause = "the arguments have changed";
  for (const auto& [path, facts] : sources) {
    for (const auto& name : facts.variables_named) {
      if (differ(learned_from, request, name)) cause = name + " has changed";
    }
  }
  Ceiling ceiling;
  if (cause.empty()) return ceiling;

  std::set<std::string> unexplained = profile.written_variables;
  for (const auto& [path, before] : profile.sources) {
    const SourceFacts& now = sources.at(path);
    judge_imports(path, before, now, ceiling);
    for (const RiskyLine& line : now.risks) {
      if (!line.is_constant || std::ranges::count(before.risks, line) == 0)
        distrust(line, profile, guards, cause, ceiling);
      unexplained.erase(line.variable);
    }
    for (const RiskyLine& line : before.risks) {
      if (std::ranges::count(now.risks, line) == 0) distrust(line, profile, guards, cause, ceiling);
    }
  }
  for (const auto& name : unexplained) distrust({.variable = name}, profile, guards, cause, ceiling);
  if (arguments_differ(learned_from, request) && (mentions_a_gpu(learned_from) || mentions_a_gpu(request))) {
    distrust({.kind = Kind::device}, profile, guards, cause, ceiling);
  }
  return ceiling;
}

Ceiling judge_gpu_use(const Profile& profile, const Request& request) {
  const Settings& settings = request.settings;
  Ceiling ceiling = settings.ceiling;
  ceiling.lower_to(profile.ceiling);
  if (profile.driver.empty()) ceiling.lower_to(Level::fork, "the program does not use a GPU");
  if (request.is_kernel()) ceiling.lower_to(Level::fork, "any cell of a notebook may yet choose the GPU");
  if (ranks_on_this_machine(request.environment) > 1)
    ceiling.lower_to(Level::fork, "it is one of several ranks, each of which chooses its own GPU");
  if (settings.spares == Spares::never)
    ceiling.lower_to(Level::fork, "spares is set to never; set GLOWPLUG_SPARES=auto to allow one");
  Strings written(profile.written_variables.begin(), profile.written_variables.end());
  for (const auto& [path, facts] : profile.sources) {
    for (const RiskyLine& line : facts.risks) written.push_back(line.variable);
  }
  for (const auto& name : written) {
    if (name == "CUDA_VISIBLE_DEVICES" || name == "CUDA_DEVICE_ORDER") {
      ceiling.lower_to(Level::fork, fmt::format("the program sets {}, which is read as the GPU starts", name));
    }
  }
  return ceiling;
}

}  // namespace glowplug
