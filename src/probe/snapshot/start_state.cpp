#include "probe/snapshot/start_state.hpp"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cstdlib>

// Where the stack pointer was when the process started.
extern "C" __attribute__((visibility("default"))) long* initial_stack asm("__libc_stack_end");

namespace glowplug::snapshot {
namespace {

// There lie the count of arguments, the arguments, a null, the environment, a null and the auxiliary vector.
Elf64_auxv_t* find_auxiliary_vector() {
  long* word = initial_stack + 1 + *initial_stack + 1;
  while (*word != 0) ++word;
  while (*word == 0) ++word;  // unsetenv leaves more than one
  return reinterpret_cast<Elf64_auxv_t*>(word);
}

std::size_t length_of(const Elf64_auxv_t* vector) {
  std::size_t length = 1;
  while (vector[length - 1].a_type != AT_NULL) ++length;
  return length;
}

std::span<char*> strings_of(char** list) {
  std::size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return {list, count};
}

bool describes_program(std::uint64_t type) {
  return type == AT_PHDR || type == AT_PHENT || type == AT_PHNUM || type == AT_BASE || type == AT_ENTRY;
}

bool points_into_stack(std::uint64_t type) {
  return type == AT_EXECFN || type == AT_RANDOM || type == AT_PLATFORM || type == AT_BASE_PLATFORM;
}

// The kernel's record of where things are in this process: its struct prctl_mm_map, which old headers lack.
// Anyone may replace it as a whole, as long as the executable stays.
struct KernelRecord {
  Range code, data, heap;
  Address stack;
  Range arguments, environment;
  const Elf64_auxv_t* auxiliary = nullptr;
  std::uint32_t auxiliary_bytes = 0;
  std::int32_t executable = -1;

  static constexpr int set_memory = 35, whole_record = 14, size_of_record = 15;

  bool read() {
    char text[2048];
    const int file = kernel(SYS_openat, AT_FDCWD, "/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const long length = kernel(SYS_read, file, text, sizeof text - 1);
    kernel(SYS_close, file);
    text[length > 0 ? length : 0] = '\0';
    char* rest = std::strrchr(text, ')');
    if (rest == nullptr) return false;
    rest += sizeof ") S" - 1;
    Address fields[52]{};  // numbered as in proc(5)
    for (Address& field : std::span(fields).subspan(4)) field = std::strtoull(rest, &rest, 10);
    code = {fields[26], fields[27]};
    stack = fields[28];
    data = {fields[45], fields[46]};
    heap = {fields[47], current_break()};
    arguments = {fields[48], fields[49]};
    environment = {fields[50], fields[51]};
    return arguments.start != 0;
  }

  [[nodiscard]] bool write() const { return kernel(SYS_prctl, set_memory, whole_record, this, sizeof *this, 0) == 0; }
};

}  // namespace

std::size_t NewStart::bytes_to_carry(const Start& start, Range stack, bool must_move) {
  std::size_t bytes = length_of(find_auxiliary_vector()) * sizeof(Elf64_auxv_t) + (must_move ? stack.bytes() : 0);
  for (char** list : {start.arguments, start.environment}) {
    bytes += 4 * sizeof(char*);  // the null, and alignment
    for (const char* text : strings_of(list))
      bytes += sizeof(char*) + (stack.holds(address_of(text)) ? 0 : std::strlen(text) + 1);
  }
  return bytes;
}

NewStart NewStart::carry(const Start& start, Range stack, bool must_move, Arena& arena) {
  NewStart fresh{start, nullptr, 0};
  const auto copy_of = [&]<typename T>(const T* items, std::size_t count) {
    return static_cast<T*>(std::memcpy(arena.take<T>(count).data(), items, count * sizeof(T)));
  };
  if (must_move) fresh.moved_by = address_of(copy_of(at<char>(stack.start), stack.bytes())) - stack.start;

  const Elf64_auxv_t* auxiliary = find_auxiliary_vector();
  fresh.auxiliary = copy_of(auxiliary, length_of(auxiliary));
  for (auto* entry = fresh.auxiliary; entry->a_type != AT_NULL; ++entry) {
    if (points_into_stack(entry->a_type)) entry->a_un.a_val += fresh.moved_by;
  }
  // Strings stay where /proc/self/cmdline reads them, since programs set their title by writing there.
  for (char*** list : {&fresh.start.arguments, &fresh.start.environment}) {
    const auto strings = strings_of(*list);
    char** next = *list = arena.take<char*>(strings.size() + 1).data();
    for (char* text : strings)
      *next++ = stack.holds(address_of(text)) ? text + fresh.moved_by : copy_of(text, std::strlen(text) + 1);
    *next = nullptr;
  }
  return fresh;
}

void NewStart::set_vdso(Address address) const {
  for (auto* entry = auxiliary; entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type == AT_SYSINFO_EHDR) entry->a_un.a_val = address;
  }
}

bool NewStart::can_move() {
  unsigned bytes = 0;
  return kernel(SYS_prctl, KernelRecord::set_memory, KernelRecord::size_of_record, &bytes, 0, 0) == 0 &&
         bytes == sizeof(KernelRecord);
}

bool NewStart::announce_move() const {
  KernelRecord record{};
  if (!record.read()) return false;
  for (Range* range : {&record.arguments, &record.environment})
    *range = {range->start + moved_by, range->end + moved_by};
  return record.write();
}

void StartState::capture() {
  auxiliary_ = find_auxiliary_vector();
}

void StartState::restore(const NewStart& fresh) const {
  environ = fresh.start.environment;
  if (char* name = fresh.start.arguments[0]) {
    char* slash = std::strrchr(name, '/');
    program_invocation_name = name;
    program_invocation_short_name = slash != nullptr ? slash + 1 : name;
  }

  // getauxval goes on reading the saved vector, and debuggers the kernel's. Each takes what it lacks from the other.
  for (auto* saved = auxiliary_; saved->a_type != AT_NULL; ++saved) {
    auto* current = fresh.auxiliary;
    while (current->a_type != AT_NULL && current->a_type != saved->a_type) ++current;
    if (current->a_type == AT_NULL)
      saved->a_type = AT_IGNORE;
    else if (describes_program(saved->a_type))
      *current = *saved;
    else
      *saved = *current;
  }
  KernelRecord record{};
  if (!record.read()) return;
  record.stack = address_of(initial_stack);
  record.auxiliary = fresh.auxiliary;
  record.auxiliary_bytes = length_of(fresh.auxiliary) * sizeof(Elf64_auxv_t);
  static_cast<void>(record.write());  // only debuggers miss it
}

}  // namespace glowplug::snapshot
