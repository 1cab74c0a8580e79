#pragma once

#include "client/verify.hpp"

namespace glowplug {

std::string verification_as_text(const Verification& verification);
std::string verification_step_as_text(const std::string& step);

}  // namespace glowplug
