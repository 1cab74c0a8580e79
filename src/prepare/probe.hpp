#pragma once

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "protocol/protocol.hpp"

// Getting the probe, and with it the agent, into a Python.
namespace glowplug {

// Arranges for the next exec of this process to load the probe, and returns the environment to exec with.
// Throws if this machine would not let a program load it.
Environment with_probe(Environment environment, protocol::Role role, const std::optional<protocol::Message>& order,
                       int snapshot = -1);

// A copy at a number that programs do not expect to have. It closes on exec, unless it is given to start_python().
Fd private_copy(int fd);

struct PythonStart {
  const Invocation& like;  // whose executable, flags and folder it has
  Environment environment;
  protocol::Role role;
  protocol::Message order;
  std::vector<int> kept;  // the descriptors that the order names
  int snapshot = -1;
  int output = -1;  // for both streams; by default a file in memory, by which the agent tells that something prints
  int niceness = 0;
};

// A child that never reaches a program of its own. It leads a process group, unless it is to be a spare.
pid_t start_python(const PythonStart& start);

}  // namespace glowplug
