#include "profile/store.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "host/state_folders.hpp"

namespace glowplug {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Profile, imports, files, used_stretches, forks, driver, devices,
                                                operators, struck_operators)

namespace {

using nlohmann::json;

constexpr int format_version = 1;

std::string latin1_to_utf8(const std::string& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | (byte >> 6));
    text += static_cast<char>(byte >= 0x80 ? byte & 0xBF : byte);
  }
  return text;
}

std::string utf8_to_latin1(const std::string& text) {
  std::string bytes;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    bytes += static_cast<char>(byte < 0x80 ? byte : (byte << 6) | (text[++index] & 0x3F));
  }
  return bytes;
}

json with_text_converted(const json& value, std::string (*convert)(const std::string&)) {
  if (value.is_string()) return convert(value.get_ref<const std::string&>());
  if (!value.is_structured()) return value;
  json converted(value.type());
  for (const auto& [key, item] : value.items()) {
    if (value.is_array()) converted.push_back(with_text_converted(item, convert));
    if (value.is_object()) converted[convert(key)] = with_text_converted(item, convert);
  }
  return converted;
}

}  // namespace

std::string encode_profile(const Profile& profile) {
  json document = with_text_converted(profile, latin1_to_utf8);
  document["version"] = format_version;
  return document.dump(1) + "\n";
}

std::optional<Profile> decode_profile(std::string_view text) {
  constexpr int deepest = 16;
  try {
    const json document = json::parse(text, [](int depth, auto, auto&) { return depth <= deepest; });
    if (document.at("version") != format_version) return std::nullopt;
    return with_text_converted(document, utf8_to_latin1).get<Profile>();
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

std::optional<Profile> load_profile(const fs::path& cache, const std::string& id) {
  return decode_profile(try_read_file(private_subfolder(cache, "profiles") / (id + ".json")).value_or(""));
}

void save_profile(const fs::path& cache, const std::string& id, const Profile& profile) {
  const fs::path folder = private_subfolder(cache, "profiles");
  const bool is_new = ::access((folder / (id + ".json")).c_str(), F_OK) != 0;
  write_file_atomically(folder / (id + ".json"), encode_profile(profile));
  if (is_new) trim_folder(folder, 500, 256 << 20);
}

void trim_folder(const fs::path& folder, std::size_t most_files, std::uintmax_t most_bytes) {
  std::multimap<std::time_t, std::pair<std::string, std::uintmax_t>, std::greater<>> newest_first;
  for (const auto& name : list_folder(folder)) {
    struct stat status{};
    if (::lstat((folder / name).c_str(), &status) == 0) newest_first.insert({status.st_mtime, {name, status.st_size}});
  }
  std::size_t files = 0;
  std::uintmax_t bytes = 0;
  for (const auto& [time, file] : newest_first) {
    bytes += file.second;
    if (++files > most_files || bytes > most_bytes) ::unlink((folder / file.first).c_str());
  }
}

}  // namespace glowplug
