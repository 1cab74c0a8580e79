#include "prepare/secrets.hpp"

#include "plan/harmless.hpp"
#include "prepare/probe.hpp"

namespace glowplug {

std::int64_t Secrets::add(std::string_view value) {
  const auto at = std::ssize(values_);
  // The gap is wider than what libc's string functions read past the end.
  values_.append(value).append(256, '\0');
  return at;
}

Environment Secrets::take_from(const Strings& entries, std::vector<protocol::Withheld>& withheld) {
  Strings harmless;
  for (const auto& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos || equals == 0) continue;
    const std::string name = entry.substr(0, equals);
    if (is_harmless_variable(name, entry.substr(equals + 1))) {
      harmless.push_back(entry);
    } else {
      withheld.push_back({name, add(entry.substr(equals + 1))});
    }
  }
  return Environment(std::move(harmless));
}

void Secrets::take_from(protocol::SetVariable& write) {
  if (!write.value || is_harmless_variable(write.name, *write.value)) return;
  write.withheld_at = add(*write.value);
  write.value.reset();
}

void Secrets::take_from(protocol::SetArguments& arguments) {
  arguments.withheld_at.emplace();
  for (std::size_t index = 1; index < arguments.argv.size(); ++index)
    arguments.withheld_at->push_back(add(arguments.argv[index]));
  arguments.argv.resize(std::min<std::size_t>(arguments.argv.size(), 1));
}

Fd Secrets::file() const {
  return private_copy(memory_file("secrets", values_).get());
}

}  // namespace glowplug
