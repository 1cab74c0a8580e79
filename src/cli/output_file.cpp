#include "cli/output_file.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace glowplug::cli {

void refuse_to_replace_program(const std::string& option, const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || path.native().starts_with("/dev/")) return;
  const std::string start = first_bytes(path, 4);
  if (path.extension() == ".py" || start.starts_with("#!") || start == "\177ELF") {
    throw Error(fmt::format("{} takes the name of a file to write, and '{}' is a program. It was left as it is", option,
                            printable(path.native())));
  }
}

}  // namespace glowplug::cli
