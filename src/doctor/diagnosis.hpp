#pragma once

#include <string>
#include <vector>

#include "base/finding.hpp"
#include "base/text.hpp"

namespace glowplug::doctor {

struct Facts;

struct Skipped {
  std::string id;
  std::string why;
};

// One line of the fact sheet, by which two reports are compared.
struct Detail {
  std::string name;  // "library.libcudnn.so.9"
  std::string value;
};

struct Difference {
  std::string name;  // a detail's, or a finding's id
  std::string here;  // empty where one side has nothing
  std::string there;
  std::string cause;  // the id that it points to, if any
};

// Every id is in exactly one of findings, skipped and passed.
struct Diagnosis {
  Findings findings;  // the likeliest cause first
  std::vector<Skipped> skipped;
  Strings passed;
  std::vector<Detail> details;
};

Diagnosis diagnose(const Facts& facts);

}  // namespace glowplug::doctor
