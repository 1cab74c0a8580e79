#include "doctor/anonymise.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/files.hpp"

namespace glowplug::doctor {
namespace {

struct Secret {
  std::string text;
  const char* in_prose;
  const char* in_shell;
};

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

// A folder must start a path, and a name must be a whole part of one: a user called "torch" leaves prose alone.
bool stands_at(const std::string& text, std::size_t at, const Secret& secret) {
  if (secret.text.size() < 2 || text.compare(at, secret.text.size(), secret.text) != 0) return false;
  if (std::isalnum(static_cast<unsigned char>(text[at + secret.text.size()])) != 0) return false;
  const char before = at > 0 ? text[at - 1] : ' ';
  if (secret.text.starts_with('/'))
    return is_one_of(before, " \n'=(:") && !is_one_of(text[at + secret.text.size()], "-_");
  const auto word_start = text.find_last_of(" \n", at) + 1;
  return is_one_of(before, "/_-.") && text.find('/', word_start) < at;
}

std::string scrubbed(const std::string& text, const std::vector<Secret>& secrets, bool is_shell) {
  std::string result;
  bool in_quotes = false;
  bool in_comment = false;
  for (std::size_t at = 0; at < text.size();) {
    if (!in_quotes && (at == 0 || text[at - 1] == '\n')) in_comment = text[at] == '#';
    const auto secret = std::ranges::find_if(secrets, [&](const Secret& each) { return stands_at(text, at, each); });
    if (secret == secrets.end()) {
      const bool is_escaped = !in_quotes && at > 0 && text[at - 1] == '\\';
      if (is_shell && !in_comment && text[at] == '\'' && !is_escaped) in_quotes = !in_quotes;
      result += text[at++];
      continue;
    }
    const std::string quote = in_quotes ? "'" : "";
    result += is_shell && !in_comment ? quote + secret->in_shell + quote : secret->in_prose;
    at += secret->text.size();
  }
  return result;
}

std::string without_command(std::string fix, const std::string& command) {
  if (command.empty()) return fix;
  for (auto at = fix.find(command); at != std::string::npos; at = fix.find(command, at + 1)) {
    fix.replace(at, command.size(), "COMMAND");
  }
  return fix;
}

// Each text must stand whole, so that a host called "a" leaves prose alone.
std::string without_the_runs(std::string text, const Identity& identity, bool is_shell) {
  // In a fix, these stand only in the quoted lines for /etc/hosts.
  static const std::map<std::string, std::string> expansions{{"HOST", R"sh('"$(uname -n)"')sh"},
                                                             {"ADDRESS", R"sh('"$(hostname -I | cut -d' ' -f1)"')sh"}};
  const auto is_in_word = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || is_one_of(text[at], "-_/"));
  };
  std::vector<std::pair<std::string, std::string>> secrets(identity.of_the_run.begin(), identity.of_the_run.end());
  std::ranges::sort(secrets, std::greater(), [](const auto& each) { return each.first.size(); });
  for (auto& [secret, substitute] : secrets) {
    if (is_shell && expansions.contains(substitute)) substitute = expansions.at(substitute);
    for (auto at = text.find(secret); !secret.empty() && at != std::string::npos; at = text.find(secret, at + 1)) {
      if (is_in_word(at - 1) || is_in_word(at + secret.size())) continue;
      text.replace(at, secret.size(), substitute);
      at += substitute.size() - 1;
    }
  }
  return text;
}

}  // namespace

Identity Identity::of(const Environment& environment, const Strings& command) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string home = environment.text("HOME");
  while (home.ends_with('/')) home.pop_back();
  const passwd* account = ::getpwuid(::geteuid());
  return {.home = home,
          .real_home = real_path(home),
          .user = account != nullptr ? account->pw_name : environment.text("USER"),
          .host = split(host.data(), '.').front(),
          .command = command.size() > 1 ? shell_join(command) : ""};
}

Diagnosis anonymised(Diagnosis diagnosis, const Identity& identity) {
  const std::vector<Secret> secrets{{identity.home, "~", "\"$HOME\""},
                                    {identity.real_home, "~", "\"$(realpath ~)\""},
                                    {identity.user, "USER", "\"$(id -un)\""},
                                    {identity.host, "HOST", "\"$(uname -n | cut -d. -f1)\""}};
  for (Finding& finding : diagnosis.findings) {
    finding.evidence = scrubbed(without_the_runs(finding.evidence, identity, false), secrets, false);
    finding.fix =
        scrubbed(without_the_runs(without_command(finding.fix, identity.command), identity, true), secrets, true);
  }
  for (Skipped& skipped : diagnosis.skipped) skipped.why = scrubbed(skipped.why, secrets, false);
  for (Detail& detail : diagnosis.details)
    detail.value =
        scrubbed(detail.name.starts_with("run") ? without_the_runs(detail.value, identity, false) : detail.value,
                 secrets, false);
  return diagnosis;
}

}  // namespace glowplug::doctor
