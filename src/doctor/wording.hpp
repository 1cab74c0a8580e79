#pragma once

#include "doctor/facts.hpp"
#include "host/remedies.hpp"

// Pieces of evidence and of fixes that several checks use. Each piece of a fix is whole lines.
namespace glowplug::doctor {

std::string gpu_text(const Machine::Gpu& gpu);
std::string cuda_text(int version);
// "8.0;8.6", quoted, as TORCH_CUDA_ARCH_LIST takes it.
std::string torch_arch_list(const Machine& target);
std::string size_text(std::uint64_t bytes);
// One to a line; past the first few, only their number.
std::string first_few(const Strings& sentences);

// The leading numbers, so that "2.11.0+cu130" and "2.11.0a0" both give {2, 11, 0}.
std::vector<int> release_of(std::string_view version);

std::string quoted_path(const fs::path& path);
// The examined interpreter, followed by these arguments.
std::string python_line(const Facts& facts, std::string_view arguments);
// Those with which `glowplug warm` covers the examined interpreter and its GPU packages. They start with a space.
std::string warm_arguments(const Facts& facts);
// Takes the entries out of the variable without spelling out the rest of its value.
std::string remove_override(const Override& through);
// Installs a build of torch that suits the target, or says that there is none.
std::string install_suitable_torch(const Facts& facts);

}  // namespace glowplug::doctor
