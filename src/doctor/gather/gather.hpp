#pragma once

#include "binary/cuda_releases.hpp"
#include "doctor/facts.hpp"

namespace glowplug::doctor {

struct Request {
  Environment environment = Environment::current();
  std::optional<std::string> python;
  std::vector<Machine::Gpu> gpus;  // in place of this machine's
  std::optional<Driver> driver;
  Strings command;
  std::optional<TracedRun> run;
  Seconds limit = Seconds(10);  // for each question to the driver, and for reading libraries
};

// Changes nothing on the machine. Throws if the interpreter is broken.
Facts gather_facts(const Request& request);

}  // namespace glowplug::doctor
