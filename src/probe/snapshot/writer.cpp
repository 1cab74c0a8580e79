#include "probe/snapshot/writer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "probe/snapshot/changed_pages.hpp"
#include "probe/snapshot/machine.hpp"
#include "probe/snapshot/tables.hpp"

namespace glowplug::snapshot {
namespace {

constexpr std::size_t most_regions = 1 << 16;  // vm.max_map_count is just under this by default
constexpr std::size_t most_files = 1 << 14;
constexpr std::size_t most_name_bytes = 8 << 20;
constexpr std::size_t most_path_bytes = 4 << 20;
// To bridge a gap costs disk once; to leave it costs two more mappings in every run.
constexpr std::uint64_t widest_bridged_gap = 16 * page_bytes;

// realloc grows a block that has a mapping to itself with mremap. A mapping of the snapshot would grow past the end of
// the file, and fault. But mremap refuses a range that spans two mappings, and then realloc copies; so such a block's
// first page is kept apart. It starts with an empty word, and the size with glibc's flag for "mapped".
bool starts_mapped_block(Address page) {
  const auto* words = at<std::uint64_t>(page);
  return words[0] == 0 && words[1] % page_bytes == 2 && words[1] > page_bytes && words[1] >> 40 == 0;
}

class Writer {
 public:
  Writer(int file, Address stack_pointer, Arena& scratch)
      : file_(file),
        stack_pointer_(stack_pointer),
        scratch_(scratch),
        mappings_{scratch.take<Entry>(most_regions)},
        names_{scratch.take<char>(most_name_bytes)},
        files_{scratch.take<File>(most_files)},
        paths_{scratch.take<char>(most_path_bytes)},
        regions_{scratch.take<Region>(most_regions)},
        changed_(scratch) {}

  Failure write(const LoaderState& loader) {
    if (const Failure failure = list_mappings()) return failure;
    for (Entry& entry : mappings_.items()) {
      if (const Failure failure = find_backing(entry)) return failure;
    }
    loader.forget_all_but(files_.items());
    for (const Entry& entry : mappings_.items()) add_regions(entry);
    if (files_.has_overflowed || paths_.has_overflowed || regions_.has_overflowed) return too_many;
    if (changed_.has_rewritten_calls()) return {"the sandbox has rewritten code that the process made"};
    if (!write_file()) return {"the snapshot could not be written", errno};
    return {};
  }

 private:
  struct Entry {
    Mapping mapping;
    Backing backing;
    std::uint32_t file = 0;
  };
  static constexpr Failure too_many{"the process has too many mappings"};

  Failure list_mappings() {
    MappingReader reader(MappingReader::Detail::full);
    for (Mapping mapping; reader.next(mapping);) {
      if (mapping.range.holds(scratch_.left.start) || (mapping.is_kernels() && !mapping.is_vdso())) continue;
      const char* name = names_.room.data() + names_.count;
      for (const char letter : std::span(mapping.name.data(), mapping.name.size() + 1)) names_.add(letter);
      mapping.name = {name, mapping.name.size()};
      mappings_.add({mapping});
    }
    if (reader.error() != 0) return {"/proc/self/smaps could not be read", reader.error()};
    return names_.has_overflowed || mappings_.has_overflowed ? too_many : Failure{};
  }

  Failure find_backing(Entry& entry) {
    const Mapping& mapping = entry.mapping;
    const char* name = mapping.name.data();
    const bool is_shared = (mapping.marks & mark::shared) != 0;
    entry.backing.readable_end = mapping.range.end;
    if (mapping.is_kernels()) return {};
    if (is_shared && (mapping.protection & PROT_WRITE) != 0)
      return {"the process has writable memory that it shares", 0, name};
    if (mapping.is_device) return {"the process has mapped a device", 0, name};
    if (!is_shared && (mapping.name.empty() || name[0] == '[' || mapping.name == "/dev/zero")) return {};

    char path[2 * PATH_MAX];
    struct stat status{};
    if (!find_path(mapping, path, status)) {
      entry.backing = {Backing::nameless, nullptr, end_of_readable(mapping)};
      return {};
    }
    if (!S_ISREG(status.st_mode)) return {"the process has mapped a device", 0, name};
    entry.file = add_file(path, status);
    const std::uint64_t file_end = std::max(page_up(status.st_size), mapping.offset);
    const bool is_same = status.st_ino == mapping.inode;
    entry.backing = {is_same ? Backing::same_file : Backing::similar_file,
                     &paths_.room[files_.room[entry.file].path_offset],
                     std::min(mapping.range.end, mapping.range.start + file_end - mapping.offset)};
    if (!is_same) entry.backing.readable_end = end_of_readable(mapping);
    return {};
  }

  // The kernel writes a newline as \012, and those four characters as themselves.
  static bool find_path(const Mapping& mapping, char* path, struct stat& status) {
    if (!mapping.name.starts_with('/')) return false;
    std::memcpy(path, mapping.name.data(), mapping.name.size() + 1);
    if (kernel(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0) return true;
    for (char* escape = path; (escape = std::strstr(escape, "\\012")) != nullptr;) {
      *escape++ = '\n';
      std::memmove(escape, escape + 3, std::strlen(escape + 3) + 1);
    }
    return kernel(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0;
  }

  // The size of a file that has no name cannot be asked.
  static Address end_of_readable(const Mapping& mapping) {
    if ((mapping.protection & PROT_READ) == 0)
      kernel(SYS_mprotect, mapping.range.start, mapping.range.bytes(), PROT_READ);
    Range unknown = mapping.range;
    while (unknown.start < unknown.end) {
      const Address middle = page_down(unknown.start + unknown.bytes() / 2);
      if (is_readable(at(middle)))
        unknown.start = middle + page_bytes;
      else
        unknown.end = middle;
    }
    return unknown.start;
  }

  std::uint32_t add_file(std::string_view path, const struct stat& status) {
    for (std::size_t index = files_.count; index-- > 0;) {
      const File& known = files_.room[index];
      if (known.inode == status.st_ino && path == &paths_.room[known.path_offset]) return index;
    }
    files_.add({static_cast<std::uint64_t>(status.st_size), status.st_mtim.tv_sec,
                static_cast<std::uint32_t>(status.st_mtim.tv_nsec), static_cast<std::uint32_t>(paths_.count),
                status.st_dev, status.st_ino});
    for (const char letter : path) paths_.add(letter);
    paths_.add('\0');
    return files_.count - 1;
  }

  void add_region(const Entry& entry, Range range, Source source, std::uint16_t marks = 0) {
    if (range.bytes() == 0) return;
    const Mapping& mapping = entry.mapping;
    marks |= mapping.marks | (entry.backing.kind == Backing::zeros ? mark::anonymous : 0);
    if (source != Source::file) marks &= ~mark::shared;
    regions_.add({range.start, range.end, mapping.offset + range.start - mapping.range.start, entry.file, source,
                  mapping.protection, marks});
  }

  void add_regions(const Entry& entry) {
    const Range whole = entry.mapping.range;
    if (entry.mapping.is_vdso()) {
      vdso_checksum_ = checksum_of(whole);
      return add_region(entry, whole, Source::copy, mark::vdso);
    }
    if (whole.holds(stack_pointer_))
      return add_region(entry, {page_down(stack_pointer_), whole.end}, Source::copy, mark::stack);

    const Source unchanged = entry.backing.path != nullptr ? Source::file : Source::zeros;
    Range run{whole.start, whole.start};  // of pages to store; all before it has its regions
    const auto end_run = [&](Address next, bool may_bridge) {
      if (may_bridge && run.bytes() != 0 && next - run.end <= widest_bridged_gap) run.end = next;
      add_region(entry, run, Source::snapshot);
      add_region(entry, {run.end, next}, unchanged);
      run = {next, next};
    };
    changed_.begin(entry.mapping, entry.backing);
    while (const Address page = changed_.next()) {
      if (changed_.is_at_guard()) {
        end_run(page, true);
        add_region(entry, {page, page + page_bytes}, unchanged, mark::guard);
        run.start = page + page_bytes;
      } else if (entry.backing.kind == Backing::zeros && starts_mapped_block(page)) {
        end_run(page, true);
        add_region(entry, {page, page + page_bytes}, Source::copy);
        run.start = page + page_bytes;
      } else if (page - run.end > widest_bridged_gap) {
        end_run(page, false);
      }
      run.end = page + page_bytes;
    }
    end_run(whole.end, entry.backing.readable_end == whole.end);
  }

  template <typename T>
  void append(std::span<T> items) {
    std::ranges::copy(items, scratch_.take<T>(items.size()).begin());
  }

  bool write_file() {
    while (paths_.count % sizeof(std::uint64_t) != 0) paths_.add('\0');  // the checksum takes whole words
    Header& header = scratch_.take<Header>(1)[0];
    header = {.version = format_version,
              .file_count = static_cast<std::uint32_t>(files_.count),
              .region_count = static_cast<std::uint32_t>(regions_.count),
              .path_bytes = static_cast<std::uint32_t>(paths_.count),
              .stack_pointer = stack_pointer_,
              .thread_pointer = thread_pointer(),
              .program_break = current_break(),
              .cpu_permissions = cpu_permissions(),
              .vdso_checksum = vdso_checksum_};
    std::memcpy(header.magic, magic, sizeof magic);
    header.memory_bytes = page_up(table_bytes(header));
    for (Region& region : regions_.items()) {
      if (!is_stored(region)) continue;
      region.offset = header.memory_bytes;
      header.memory_bytes += range_of(region).bytes();
      // Below the stack pointer is what returned functions left behind.
      const Address start = (region.marks & mark::stack) != 0 ? stack_pointer_ : region.start;
      if (!transfer(SYS_pwrite64, file_, {start, region.end}, region.offset + start - region.start)) return false;
    }
    append(files_.items());
    append(regions_.items());
    append(paths_.items());
    header.checksum = Tables{&header}.checksum();
    const Address start = address_of(&header);
    return transfer(SYS_pwrite64, file_, {start + sizeof header, start + table_bytes(header)}, sizeof header) &&
           transfer(SYS_pwrite64, file_, {start, start + sizeof header}, 0);
  }

  int file_;
  Address stack_pointer_;
  Arena& scratch_;
  List<Entry> mappings_;
  List<char> names_;
  List<File> files_;
  List<char> paths_;
  List<Region> regions_;
  ChangedPages changed_;
  std::uint64_t vdso_checksum_ = 0;

  // The tables are in the scratch twice: as lists, and joined for the file.
  static_assert(most_regions * sizeof(Entry) + most_name_bytes + (2 << 20) +
                    2 * (most_files * sizeof(File) + most_path_bytes + most_regions * sizeof(Region)) <
                writer_scratch_bytes);
};

}  // namespace

Failure write_snapshot(int file, Address stack_pointer, const LoaderState& loader, Arena scratch) {
  return Writer(file, stack_pointer, scratch).write(loader);
}

}  // namespace glowplug::snapshot
