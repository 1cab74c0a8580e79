#include "probe/snapshot/vdso.hpp"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <string_view>

#include "probe/snapshot/machine.hpp"

namespace glowplug::snapshot {
namespace {

// Calls `action` with each function's name, less its prefix, and its address. Nobody has relocated a vDSO.
template <typename Action>
void for_each_function(Address image, const Action& action) {
  if (image == 0) return;
  const auto* header = at<Elf64_Ehdr>(image);
  Address bias = 0;
  const Elf64_Dyn* entry = nullptr;
  for (const auto& segment : std::span(at<Elf64_Phdr>(image + header->e_phoff), header->e_phnum)) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) bias = image - segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) entry = at<Elf64_Dyn>(image + segment.p_offset);
  }
  const Elf64_Sym* symbols = nullptr;
  const char* names = nullptr;
  std::size_t count = 0;
  for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_SYMTAB) symbols = at<Elf64_Sym>(bias + entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRTAB) names = at<char>(bias + entry->d_un.d_ptr);
    if (entry->d_tag == DT_HASH) count = at<Elf64_Word>(bias + entry->d_un.d_ptr)[1];
  }
  constexpr std::string_view prefix = "__vdso_";
  for (const auto& symbol : std::span(symbols, count)) {
    const char* name = names + symbol.st_name;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && std::string_view(name).starts_with(prefix))
      action(name + prefix.size(), bias + symbol.st_value);
  }
}

Address function_named(std::string_view wanted, Address image) {
  // libc laid out this one's state as the saved kernel told it to.
  if (wanted == "getrandom") return 0;
  Address found = 0;
  for_each_function(image, [&](const char* name, Address function) { found = wanted == name ? function : found; });
  return found;
}

bool remap(Address from, std::uint64_t bytes, Address to) {
  return kernel(SYS_mremap, from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != -1;
}

}  // namespace

void Vdso::add(const Mapping& mapping) {
  if (mapping.is_vdso()) code_ = mapping.range;
  if (count_ < std::size(parts_)) parts_[count_++] = mapping.range;
}

bool Vdso::move() {
  for (; distance_ != 0 && moved_count_ < count_; ++moved_count_) {
    const Range part = parts_[moved_count_];
    if (!remap(part.start, part.bytes(), part.start + distance_)) return false;
  }
  return true;
}

void Vdso::move_back() {
  for (; moved_count_ != 0; --moved_count_) {
    const Range part = parts_[moved_count_ - 1];
    remap(part.start + distance_, part.bytes(), part.start);
  }
}

bool Vdso::redirect(Range copy) const {
  // A function may be too short for more than a near jump. The rest goes over the dead code behind the last one.
  Address thunk = 0;
  std::size_t count = 0;
  for_each_function(copy.start, [&](const char*, Address function) {
    thunk = std::max(thunk, function + near_jump_bytes);
    ++count;
  });
  if (count == 0 || thunk + count * thunk_bytes > copy.end) return false;
  for_each_function(copy.start, [&](const char* name, Address function) {
    const Address target = function_named(name, code_.start);
    target != 0 ? write_far_jump(thunk, target + distance_) : write_system_call(thunk, name);
    write_near_jump(function, thunk);
    thunk += thunk_bytes;
  });
  return true;
}

}  // namespace glowplug::snapshot
