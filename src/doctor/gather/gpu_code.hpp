#pragma once

#include "binary/gpu_code.hpp"
#include "doctor/facts.hpp"

// Two steps, so that files can be read while the driver is still being asked which GPUs there are.
namespace glowplug::doctor {

// The libraries of the main package and of what it depends on, for a framework that opens them by itself.
// Empty for torch, whose libraries the loader finds, and after a run, which shows what is used.
Strings libraries_of_framework(const Facts& facts);

// One for each of `libraries.code`. What is damaged or left at the deadline is empty, and noted as incomplete.
std::vector<GpuCode> read_code(LibraryFacts& libraries, Instant deadline);

// Completes `facts.libraries.code` for the target, and drops the files that have no GPU code.
void judge_code(Facts& facts, const std::vector<GpuCode>& code, const std::optional<Driver>& named_driver);

}  // namespace glowplug::doctor
