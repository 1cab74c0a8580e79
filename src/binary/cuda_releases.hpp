#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

// Which toolkit, PTX ISA, driver and GPU go together.
namespace glowplug {

// Of CUDA, or of the PTX ISA. Zero means unknown.
struct Version {
  int major_part = 0;
  int minor_part = 0;

  [[nodiscard]] std::string text() const;  // "12.4"
  explicit operator bool() const { return major_part != 0; }
  auto operator<=>(const Version&) const = default;
};

// As libcuda writes it: 12040 for 12.4.
constexpr Version version_of(int number) {
  return {number / 1000, number % 1000 / 10};
}

// Reads "12.4" from the start of the text.
Version leading_version(std::string_view text);

struct Driver {
  std::string name;  // "580.65.06" or "580"
  int branch = 0;    // 580
  Version cuda;      // the newest CUDA that it is sure to support
  Version ptx_isa;   // the newest that it compiles; zero if it is newer than glowplug's table

  [[nodiscard]] bool compiles(Version isa) const { return !ptx_isa || isa <= ptx_isa; }
  // Whether a program built with that toolkit starts, minor-version compatibility included.
  [[nodiscard]] bool runs(Version toolkit) const;
  // For a named driver that is newer than the table, a sentence that says how it is judged. Else empty.
  [[nodiscard]] std::string caveat() const;
};

// "580.65.06", "580", "r580", or the CUDA version that nvidia-smi shows: "12.4", "CUDA 12.4". Throws otherwise.
Driver parse_driver(std::string_view text);

// The driver whose libcuda reports this version, whether or not the table has it.
Driver driver_of_cuda(Version cuda);

// The newest branch that drives this GPU. For a current GPU it has no name and compiles any PTX.
Driver newest_driver_for(int capability);

// The first toolkit that compiles for this GPU, and the last if support has ended. Zero if unknown.
Version first_toolkit_for(int capability);
Version last_toolkit_for(int capability);
// The first toolkit that writes this ISA.
Version toolkit_of_isa(Version isa);

// The driver that came with a toolkit, which its PTX needs: "550.54.14" for 12.4. Empty if unknown.
std::string driver_of_toolkit(Version toolkit);
// The oldest driver that runs a toolkit's cubins: "525.60.13" for 12.4.
std::string least_driver_for_toolkit(Version toolkit);

}  // namespace glowplug
