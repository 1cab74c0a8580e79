// Host ELF files, cubins and static archives.
#include "binary/elf.hpp"

#include "exercise.hpp"

namespace {

using namespace glowplug;

// Takes the path that a member of a wheel does, without the cost of compressing it.
class SequentialSource final : public Source {
 public:
  explicit SequentialSource(std::string_view bytes) : bytes_(bytes) {}
  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
  [[nodiscard]] bool is_sequential() const override { return true; }

 private:
  // A copy, so that ASan sees a view that is used after the next read.
  std::string_view fetch(Extent extent) override {
    const std::string_view part = bytes_.substr(extent.offset, extent.size);
    latest_ = std::vector<char>(part.begin(), part.end());
    return {latest_.data(), latest_.size()};
  }

  std::string_view bytes_;
  std::vector<char> latest_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  MemorySource file(fuzz::text_of(data, size));
  SequentialSource stream(fuzz::text_of(data, size));
  fuzz::read_and_judge(file);
  fuzz::read_and_judge(stream);
  try {
    keep_for_linkage(stream);
    read_linkage(stream);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
