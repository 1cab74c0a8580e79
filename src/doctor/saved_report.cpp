#include "doctor/saved_report.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/json.hpp"

namespace glowplug::doctor {
namespace {

constexpr std::size_t largest_report = 1 << 20;
constexpr int deepest_nesting = 16;

std::string read_bounded(const fs::path& path) {
  const Fd file(::open(path == "-" ? "/dev/stdin" : path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw errno_error("cannot open it");
  std::string text(largest_report + 1, '\0');
  std::size_t size = 0;
  while (const ssize_t count = ::read(file.get(), text.data() + size, text.size() - size)) {
    if (count < 0) throw errno_error("cannot read it");
    size += count;
    if (size > largest_report) throw Error("it is over 1 MiB, which no report is");
  }
  text.resize(size);
  return text;
}

// PowerShell's `>` writes UTF-16.
std::string as_utf8(const std::string& bytes) {
  rapidjson::MemoryStream stream(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(stream);
  rapidjson::StringBuffer text;
  while (input.Peek() != 0) {
    // An invalid byte stays invalid, and so matters only within the JSON.
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, text))
      text.Put('\xff');
  }
  return {text.GetString(), text.GetSize()};
}

Json parse_first_object(const std::string& text) {
  const auto start = text.find('{');
  if (start == std::string::npos) throw Error("it holds no JSON");
  // Blank lines stand in for what is skipped, so that an error names the right line.
  const std::string lines(std::count(text.begin(), text.begin() + start, '\n'), '\n');
  const auto end = text.rfind('}');
  const std::string object = lines + text.substr(start, end == std::string::npos ? end : end + 1 - start);
  return Json::parse(object, [](int depth, Json::parse_event_t, Json&) {
    if (depth > deepest_nesting) throw Error("it is nested too deeply to be a report");
    return true;
  });
}

Severity severity_named(const std::string& name) {
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    if (name == name_of(severity)) return severity;
  }
  throw Error(fmt::format("'{}' is not a severity", name.substr(0, 40)));
}

Diagnosis from_json(const Json& document) {
  if (!document.contains("schema") || !document.contains("findings") || !document.contains("skipped")) {
    throw Error("it is JSON, but not a report of doctor's");
  }
  if (document["schema"] != 1) throw Error("it has a schema that this version of glowplug does not know");
  Diagnosis diagnosis{.passed = document.value("passed", Strings())};
  for (const Json& finding : document["findings"].get<Json::array_t>()) {
    diagnosis.findings.push_back({.id = finding.at("id"), .severity = severity_named(finding.at("severity"))});
  }
  for (const auto& [name, value] : document.value("facts", std::map<std::string, std::string>())) {
    diagnosis.details.push_back({name, value});
  }
  return diagnosis;
}

}  // namespace

Diagnosis read_saved_report(const fs::path& path) {
  const auto refusal = [&](std::string_view why) {
    return Error(
        printable(fmt::format("cannot compare with {}: {}. Make the file with `glowplug doctor --json > FILE`.",
                              path.native(), why.substr(0, 300))));
  };
  try {
    return from_json(parse_first_object(as_utf8(read_bounded(path))));
  } catch (const Error& error) {
    throw refusal(error.what());
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw refusal(message.substr(message.find(' ') + 1));  // past the library's own label
  }
}

}  // namespace glowplug::doctor
