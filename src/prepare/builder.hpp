#pragma once

#include "plan/request.hpp"
#include "prepare/visitors.hpp"

namespace glowplug {

// A Python that has done a plan's imports and waits to be saved. All of this throws Error if it fails.
class Builder {
 public:
  Builder(const Request& request, protocol::Plan plan, int niceness, Visitors& visitors);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  protocol::Preloaded wait_for_imports();
  // Nothing if it is saved; otherwise why the file could not take it.
  std::optional<std::string> save(int file);

 private:
  Received next_word();

  Visitors& visitors_;
  Channel channel_;
  pid_t group_ = 0;
};

}  // namespace glowplug
