#include "snapshot/snapshot_name.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/file_stamp.hpp"
#include "base/hash.hpp"

extern "C" const char glowplug_python_probe_image[], glowplug_python_probe_image_end[];

namespace glowplug {
namespace {

constexpr std::size_t part_digits = 12;
constexpr std::size_t plan_part_size = 2 * (part_digits + 1);
constexpr std::size_t unique_digits = 8;

}  // namespace

const std::string& own_build() {
  static const std::string build = digest({glowplug_python_probe_image, glowplug_python_probe_image_end});
  return build;
}

std::string interpreter_part(const Invocation& invocation) {
  Strings parts = invocation.flags;
  parts.insert(parts.end(), {invocation.executable, own_build()});
  return digest_of_parts(parts).substr(0, part_digits) + "-";
}

std::string plan_part(const Invocation& invocation, const std::string& plan_identity) {
  return interpreter_part(invocation) + plan_identity.substr(0, part_digits) + "-";
}

std::string new_snapshot_name(const Invocation& invocation, const std::string& plan_identity) {
  return plan_part(invocation, plan_identity) +
         digest(fmt::format("{} {}", wall_clock_ns(), ::getpid())).substr(0, unique_digits);
}

bool is_of_plan(const std::string& name, const Invocation& invocation, const std::string& plan_identity) {
  return name.starts_with(plan_part(invocation, plan_identity));
}

bool is_plan_part(std::string_view name) {
  return name.size() == plan_part_size && name[part_digits] == '-' && name.back() == '-' &&
         name.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

bool is_snapshot_name(std::string_view name) {
  return name.size() == plan_part_size + unique_digits && is_plan_part(name.substr(0, plan_part_size)) &&
         name.find_first_not_of("0123456789abcdef", plan_part_size) == std::string_view::npos;
}

}  // namespace glowplug
