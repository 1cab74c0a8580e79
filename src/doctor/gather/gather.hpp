#pragma once

#include "binary/cuda_releases.hpp"
#include "doctor/facts.hpp"

namespace glowplug::doctor {

// As Facts has them: 12040 for 12.4.
constexpr int cuda_number(Version version) {
  return version.major_part * 1000 + version.minor_part * 10;
}

struct Request {
  Environment environment = Environment::current();
  std::optional<std::string> python;
  std::vector<Machine::Gpu> gpus;  // in place of this machine's
  std::optional<Driver> driver;
  Strings command;
  std::optional<TracedRun> run;
  std::optional<PreparedRun> prepared_run;
  Seconds limit = Seconds(10);  // for each question to the driver, and for reading libraries
};

// Changes nothing on the machine. Throws if the interpreter is broken.
Facts gather_facts(const Request& request);

}  // namespace glowplug::doctor
