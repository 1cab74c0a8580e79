#pragma once

#include <array>
#include <map>
#include <span>

#include "probe/trace/python_layout.hpp"
#include "trace/process_files.hpp"
#include "trace/wait.hpp"

namespace glowplug::trace {

// Reads Python stacks from outside. The thread is neither stopped nor signalled, so that none of its system calls is
// interrupted. A stack that changes while it is read fails the checks of type, and gives no place.
class PythonStacks {
 public:
  // Lines are shown relative to `folder`, which ends in a slash.
  explicit PythonStacks(std::string folder) : folder_(std::move(folder)) {}

  PlaceRef place_of(ProcessMemory& memory, const probe::PythonLayout& layout, std::uint64_t thread_state);

 private:
  struct Code {
    Call call;
    std::string line_table;  // read when it is first needed
    std::uint64_t line_table_address = 0;
    int first_line = 0;
  };
  struct Frame {
    Code* code;
    long offset;
  };

  Code* code_at(ProcessMemory& memory, const probe::PythonLayout& layout, std::uint64_t address);
  std::string line_of(ProcessMemory& memory, int version, const Frame& frame) const;
  PlaceRef shared(Place place, std::span<const Frame> calls);

  std::string folder_;
  // Python frees a module's code after the import and uses the address again, so its parts' addresses are the key too.
  std::map<std::array<std::uint64_t, 5>, Code> codes_;
  std::map<std::pair<std::string, std::vector<const Code*>>, PlaceRef> places_;
};

}  // namespace glowplug::trace
