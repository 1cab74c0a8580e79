#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"

namespace glowplug {

// A line of the user's code that could make a prepared process differ from a fresh one.
struct RiskyLine {
  enum class Kind { variable, search_path, fork, tuning, device };
  Kind kind = Kind::variable;
  std::string digest;
  std::string variable;      // the one that it writes, if the line spells it out
  bool is_constant = false;  // it does the same whatever the arguments are
  bool operator==(const RiskyLine&) const = default;
};

struct ImportLine {
  std::string module;
  std::string preamble;  // a digest of the calls and patches above it, which may steer the import
  bool operator==(const ImportLine&) const = default;
};

// What is kept of one of the user's files, to judge an edit by. None of its text is.
struct SourceFacts {
  std::string stamp;  // of the file, to skip reading it when it has not been touched
  std::string digest;
  std::vector<RiskyLine> risks;
  std::vector<ImportLine> imports;
  Strings variables_named;
  bool operator==(const SourceFacts&) const = default;
};

// It matches text and does not parse. A miss costs a failed guard later on, and a false alarm costs one slower run.
SourceFacts scan_source(std::string_view text);

// `known` is returned if the file has not been touched since. A file that is gone has no digest.
SourceFacts scan_source_file(const std::string& path, const SourceFacts& known = {});

}  // namespace glowplug
