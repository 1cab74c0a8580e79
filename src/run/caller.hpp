#pragma once

#include "base/message.hpp"
#include "run/request.hpp"

// What this process has from its caller, and would have passed on by exec.
namespace glowplug {

// Call it before anything is opened. It also plugs 0 to 2, if they are closed, so that nothing of ours lands there.
std::vector<int> inherited_descriptors();

// Why a process in this position cannot leave a keeper behind or hand itself over, or "".
std::string why_caller_must_run_plainly(const std::vector<int>& inherited);

Request describe_request(PythonCommand python, Environment environment, Settings settings);

// The umask, soft limits, signal settings and so on, as the agent's handover.py takes them.
Message describe_process();

}  // namespace glowplug
