#include "snapshot/inputs.hpp"

#include <algorithm>
#include <set>

#include "base/environment.hpp"
#include "base/file_stamp.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "plan/harmless.hpp"
#include "snapshot/alias.hpp"

namespace glowplug {
namespace {

constexpr std::size_t largest_source = 1 << 20;
constexpr std::size_t most_data_files = 64;

// Shells change these from one command to the next.
bool is_noise(const std::string& variable) {
  return variable == "_" || variable == "OLDPWD" || variable == "SHLVL";
}

std::string name_for(const Strings& parts, bool is_harmless) {
  return is_harmless ? digest_of_parts(parts) : alias_of(digest_of_parts(parts));
}

std::string script_of(const Invocation& invocation) {
  return invocation.form == protocol::Form::script ? real_path(fs::path(invocation.folder) / invocation.target) : "";
}

std::string text_of_source(const std::string& path) {
  const FileStamp stamp = FileStamp::of(path.c_str());
  return stamp.kind == FileStamp::Kind::file && !path.ends_with(".so")
             ? first_bytes(path, std::min<std::size_t>(stamp.size, largest_source))
             : "";
}

// A path may have been made from an argument or a variable.
Strings possible_secrets(const Invocation& invocation) {
  Strings secrets;
  for (auto argument = invocation.argv.begin() + 1; argument != invocation.argv.end(); ++argument) {
    if (!is_harmless_argument(*argument)) secrets.push_back(argument->substr(argument->find('=') + 1));
  }
  const Environment environment(invocation.environment);
  for (const auto& name : environment.names()) {
    if (!is_noise(name) && !is_harmless_variable(name, environment.text(name)))
      secrets.push_back(environment.text(name));
  }
  std::erase_if(secrets, [&](const auto& secret) { return secret.size() < 4 || contains(invocation.folder, secret); });
  return secrets;
}

bool holds_any(const std::string& path, const Strings& secrets) {
  return std::ranges::any_of(secrets, [&](const auto& secret) { return contains(path, secret); });
}

Strings modules_in_line(const std::string& line) {
  std::string spaced = line.substr(0, line.find_first_of("#;"));
  std::ranges::replace(spaced, ',', ' ');
  Strings parts = words(spaced);
  if (parts.size() < 2 || (parts[0] != "import" && parts[0] != "from")) return {};
  return parts[0] == "from" ? Strings{parts[1]} : Strings(parts.begin() + 1, parts.end());
}

}  // namespace

Inputs inputs_of(const Invocation& invocation, const History& history, std::int64_t began_ns) {
  Strings parts;
  bool is_known = true;
  const auto add_stamps = [&](const Strings& paths) {
    for (const auto& path : paths) {
      const FileStamp stamp = FileStamp::of((fs::path(invocation.folder) / path).c_str());
      parts.push_back(stamp.kind == FileStamp::Kind::folder ? "folder" : stamp.text());
      is_known &= stamp.kind == FileStamp::Kind::folder || !stamp.was_changed_since(began_ns);
    }
  };
  add_stamps(history.sources);
  Inputs inputs{.code = digest_of_parts(parts)};
  add_stamps(history.data_files);
  const Environment environment(invocation.environment);
  std::ranges::remove_copy_if(environment.names(), std::back_inserter(parts), is_noise);
  bool is_harmless = true;
  for (const auto& name : history.named_variables) {
    is_harmless &= is_harmless_variable(name, environment.text(name));
    parts.push_back(environment.text(name));
  }
  parts.push_back(invocation.folder);
  is_known &= history.data_files.size() < most_data_files && !is_jupyter_kernel(invocation);
  if (is_known) inputs.all = name_for(parts, is_harmless);
  const Strings arguments(invocation.argv.begin() + 1, invocation.argv.end());
  inputs.arguments = name_for(arguments, std::ranges::all_of(arguments, is_harmless_argument));
  return inputs;
}

bool may_reveal_secret(const std::string& path, const Invocation& invocation) {
  return holds_any(path, possible_secrets(invocation));
}

Strings sources_of(const Events& start, const Invocation& invocation) {
  std::set<std::string> sources{script_of(invocation)};
  for (const auto& source : all_of_kind<protocol::RanSource>(start)) sources.insert(real_path(source.path));
  std::erase_if(sources, [](const auto& path) { return FileStamp::of(path.c_str()).kind != FileStamp::Kind::file; });
  return {sources.begin(), sources.end()};
}

void note_users_files(History& history, const Events& start, const Invocation& invocation) {
  history.sources = sources_of(start, invocation);

  const Strings secrets = possible_secrets(invocation);
  history.data_files.clear();
  std::size_t before_last_import = 0;
  for (const auto& event : start) {
    const auto* import = std::get_if<protocol::Import>(&event);
    if (import != nullptr && !import->place.empty()) before_last_import = history.data_files.size();
    const auto* read = std::get_if<protocol::ReadData>(&event);
    if (read != nullptr && history.data_files.size() < most_data_files && !holds_any(read->path, secrets))
      history.data_files.push_back(read->path);
  }
  if (!has<protocol::SetVariable>(start)) history.data_files.resize(before_last_import);

  std::string text = invocation.form == protocol::Form::code ? invocation.target : "";
  for (const auto& path : history.sources) text += text_of_source(path);
  history.named_variables = Environment(invocation.environment).names();
  std::erase_if(history.named_variables, [&](const auto& name) {
    return is_noise(name) || (!contains(text, '"' + name + '"') && !contains(text, "'" + name + "'"));
  });
}

Strings modules_named_by(const Invocation& invocation) {
  constexpr std::size_t most_files = 100;
  const fs::path root = invocation.form == protocol::Form::script
                            ? fs::path(script_of(invocation)).parent_path().native()
                            : invocation.folder;
  Strings texts{invocation.form == protocol::Form::script ? text_of_source(script_of(invocation))
                : invocation.form == protocol::Form::code ? join(split(invocation.target, ';'), "\n")
                                                          : "import " + invocation.target};
  std::set<std::string> modules;
  for (std::size_t index = 0; index < std::min(texts.size(), most_files); ++index) {
    for (const auto& line : split(texts[index], '\n')) {
      for (const auto& module : modules_in_line(line)) {
        if (!modules.insert(module).second || module.starts_with('.')) continue;
        const std::string local = root / join(split(module, '.'), "/");
        if (std::string text = text_of_source(local + ".py") + text_of_source(local + "/__init__.py"); !text.empty())
          texts.push_back(std::move(text));
      }
    }
  }
  return {modules.begin(), modules.end()};
}

}  // namespace glowplug
