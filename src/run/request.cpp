#include "run/request.hpp"

#include <fmt/format.h>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "run/code_arguments.hpp"

namespace glowplug {
namespace {

constexpr double Settings::* numbers[] = {&Settings::spare_idle_s, &Settings::template_idle_s, &Settings::long_run_s,
                                          &Settings::max_templates, &Settings::max_template_memory_mib};

// Python and glibc read these before there is any hook to see it.
bool is_read_at_start(std::string_view entry) {
  constexpr std::string_view starts[] = {
      "PYTHON", "LANG", "LC_", "LD_", "TZ", "HOME=", "MALLOC_", "GLIBC_", "LOCPATH=", "GCONV_", "__PYVENV_", "_PYTHON"};
  return std::ranges::any_of(starts, [&](auto start) { return entry.starts_with(start); });
}

bool has_relative_entry(const Environment& environment, const char* name) {
  const std::string list = environment.text(name);
  return !list.empty() &&
         !std::ranges::all_of(split(list, ':'), [](const auto& entry) { return entry.starts_with('/'); });
}

}  // namespace

Message Request::to_message() const {
  Message message("run");
  message.add("executable", python.executable).add_all("command", python.command).add_all("flag", python.flags);
  message.add("form", python.form).add("target", python.target).add_all("argv", python.argv);
  message.add_all("env", environment.entries()).add("folder", folder);
  message.add("terminals", terminals).add("terminal_size", terminal_size);
  message.add("ceiling", static_cast<int>(settings.ceiling.level)).add("ceiling_why", settings.ceiling.why);
  message.add("spares", static_cast<int>(settings.spares));
  for (const auto number : numbers) message.add("setting", fmt::format("{}", settings.*number));
  return message;
}

Request Request::from_message(const Message& message) {
  const PythonOptions options{message.all("flag"), message.text("form"), message.text("target"), message.all("argv")};
  Request request{.python = {options, message.text("executable"), message.all("command")},
                  .environment = Environment(message.all("env")),
                  .folder = message.text("folder"),
                  .terminals = static_cast<int>(message.number("terminals")),
                  .terminal_size = message.text("terminal_size"),
                  .settings = {.ceiling = {static_cast<Level>(message.number("ceiling")), message.text("ceiling_why")},
                               .spares = static_cast<Spares>(message.number("spares"))}};
  const Strings values = message.all("setting");
  for (std::size_t index = 0; index < std::size(numbers); ++index)
    request.settings.*numbers[index] = std::stod(values.at(index));
  return request;
}

bool Request::is_kernel() const {
  return python.form == "module" && (python.target == "ipykernel_launcher" || python.target == "ipykernel");
}

std::string Request::command_id() const {
  Strings parts = code_arguments(*this);
  parts.insert(parts.end(), python.flags.begin(), python.flags.end());
  parts.insert(parts.end(), {python.executable, python.form});
  if (python.form == "script") parts.push_back(real_path(fs::path(folder) / python.target));
  if (python.form != "script") parts.insert(parts.end(), {python.target, folder});
  return digest_of_parts(parts);
}

std::string Request::interpreter_id() const {
  Strings parts;
  std::ranges::copy_if(environment.entries(), std::back_inserter(parts), is_read_at_start);
  std::ranges::sort(parts);
  parts.insert(parts.end(), python.flags.begin(), python.flags.end());
  parts.push_back(python.executable);
  if (has_relative_entry(environment, "PYTHONPATH")) parts.push_back(folder);
  return digest_of_parts(parts);
}

}  // namespace glowplug
