#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "binary/verdict.hpp"

namespace glowplug::fuzz {

inline std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Any input may be refused with an Error. What is accepted must lie within the input, and be fit to judge.
inline void read_and_judge(Source& source) {
  GpuCode code;
  try {
    code = read_gpu_code(source);
  } catch (const Error&) {
    return;
  }
  for (const Container& container : code.containers) {
    source.require(container.extent, "a container");
    for (const Image& image : container.images) source.require(image.payload, "an image");
  }
  for (const Target& target : {Target{61, parse_driver("390.46")}, Target{90, newest_driver_for(90)}}) {
    const Judgement judgement = judge(code, target);
    if ((judgement.verdict == Verdict::jit) == judgement.jit_containers.empty()) std::abort();
    if ((judgement.verdict == Verdict::fails) == judgement.cause.empty()) std::abort();
  }
}

}  // namespace glowplug::fuzz
