#pragma once

#include "base/text.hpp"
#include "protocol/messages.hpp"

// The records that are used all over, and the few operations on them.
namespace glowplug {

using protocol::Ceiling;
using protocol::Guard;
using protocol::History;
using protocol::Invocation;
using protocol::Level;
using protocol::Manifest;
using protocol::Question;
using protocol::Reason;
using protocol::ReasonId;
using protocol::RunRecord;
using protocol::ServedBy;
using Events = std::vector<protocol::Event>;

inline Strings level_names() {
  return {names_like(Level()).begin(), names_like(Level()).end()};
}

inline void lower(Ceiling& ceiling, const Ceiling& other) {
  if (other.level < ceiling.level) ceiling = other;
}

inline bool is_about_a_path(const Guard& guard) {
  return guard.question >= Question::content && guard.question <= Question::packages;
}

// A Jupyter kernel lives long, is restarted without a pause, and runs code that cannot be read beforehand.
inline bool is_jupyter_kernel(const Invocation& invocation) {
  return invocation.form == protocol::Form::module &&
         (invocation.target == "ipykernel_launcher" || invocation.target == "ipykernel");
}

template <typename Kind>
std::vector<Kind> all_of_kind(const Events& events) {
  std::vector<Kind> found;
  for (const auto& event : events) {
    if (const auto* each = std::get_if<Kind>(&event)) found.push_back(*each);
  }
  return found;
}

template <typename Kind>
const Kind* last_of_kind(const Events& events) {
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (const auto* each = std::get_if<Kind>(&*event)) return each;
  }
  return nullptr;
}

template <typename Kind>
bool has(const Events& events) {
  return last_of_kind<Kind>(events) != nullptr;
}

}  // namespace glowplug
