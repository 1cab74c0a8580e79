// Every mapping of the saved process is made while this one can still go on, so no limit or mount option needs to be
// foreseen: if the kernel refuses one, they are unmapped again. Most go straight to their addresses. Those whose
// addresses this process is using are staged elsewhere. Past the point of no return, a script only unmaps this
// process's memory and moves the staged mappings into place.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "probe/snapshot/arrival.hpp"
#include "probe/snapshot/machine.hpp"
#include "probe/snapshot/mappings.hpp"
#include "probe/snapshot/region_mapper.hpp"
#include "probe/snapshot/signal_state.hpp"
#include "probe/snapshot/thread_state.hpp"

namespace glowplug::snapshot {
namespace {

constexpr Failure collision{"collision"};
constexpr std::uint64_t stack_guard_bytes = 1 << 20;  // the kernel grows no stack nearer than this to a mapping

// Ranges are added in order of address.
void add_joined(List<Range>& ranges, Range range) {
  if (ranges.count != 0 && ranges.items().back().end == range.start)
    ranges.items().back().end = range.end;
  else
    ranges.add(range);
}

bool overlaps_any(const List<Range>& ranges, Range range) {
  return std::ranges::any_of(ranges.items(), [&](Range other) { return other.overlaps(range); });
}

// /proc/self/task has a link for each thread, beside the usual two.
bool has_other_threads() {
  struct stat tasks{};
  return kernel(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && tasks.st_nlink > 3;
}

class Resumer {
 public:
  Resumer(int file, const Start& start) : file_(file), start_(start) {}

  Failure resume() {
    for (auto step : {&Resumer::read_tables, &Resumer::survey, &Resumer::plan_stack, &Resumer::make_room,
                      &Resumer::map_regions, &Resumer::commit}) {
      if (const Failure failure = (this->*step)()) return undo(failure);
    }
    __builtin_unreachable();
  }

 private:
  Failure read_tables() {
    Header header{};
    struct stat status{};
    if (kernel(SYS_fstat, file_, &status) != 0 || kernel(SYS_pread64, file_, &header, sizeof header, 0) < 0)
      return {"the snapshot could not be read", errno};
    if (std::memcmp(header.magic, magic, sizeof magic) != 0) return {"the file is not a snapshot"};
    if (header.version != format_version) return {"the snapshot is of another version"};
    if (static_cast<std::uint64_t>(status.st_size) < header.memory_bytes) return {"the snapshot is cut short"};
    constexpr Failure damaged{"the snapshot is damaged"};
    if (table_bytes(header) > header.memory_bytes) return damaged;
    const long tables = kernel(SYS_mmap, 0, table_bytes(header), PROT_READ, MAP_PRIVATE | MAP_POPULATE, file_, 0);
    if (tables == -1) return {"the snapshot could not be mapped", errno};
    tables_ = {at<Header>(tables)};
    if (tables_.checksum() != header.checksum) return damaged;
    for (const Region& region : tables_.regions()) {
      if (is_stored(region) && region.offset + range_of(region).bytes() > header.memory_bytes) return damaged;
    }
    return {};
  }

  // Nothing may be mapped or allocated from here on, except at addresses that we choose.
  Failure survey() {
    // A program that is not position-independent has its break in the same area each time. Behind the saved heap it
    // is free to grow.
    const Address saved_break = page_up(tables_.header->program_break) + page_bytes;
    original_break_ = current_break();
    kernel(SYS_brk, saved_break - original_break_ < std::uint64_t{4} << 30 ? saved_break : page_up(original_break_));

    MappingReader reader(MappingReader::Detail::brief);
    for (Mapping mapping; reader.next(mapping);) {
      if (mapping.range.holds(address_of(this)))
        kernel_stack_ = mapping.range;
      else if (mapping.is_vdso() || mapping.name.starts_with("[vvar"))
        vdso_.add(mapping);
      else
        add_joined(mapping.is_kernels() ? kernels_ : own_, mapping.range);
    }
    if (reader.error() != 0) return {"/proc/self/maps could not be read", reader.error()};
    if (own_.has_overflowed || kernels_.has_overflowed) return {"the new process has too many mappings"};
    return {};
  }

  // The saved stack gets its whole limit at once: under gVisor it would not grow, and elsewhere nothing keeps other
  // mappings out of its way. Past `largest_mapped` it grows like any stack.
  Failure plan_stack() {
    constexpr std::uint64_t largest_mapped = 128 << 20, largest_kept_clear = std::uint64_t{32} << 30;
    rlimit limit{};
    ::getrlimit(RLIMIT_STACK, &limit);
    Address floor = 0;
    for (const Region& region : tables_.regions()) {
      if ((region.marks & mark::stack) != 0) {
        if (range_of(region).bytes() > limit.rlim_cur) return {"the saved stack is larger than the limit"};
        const auto reaching = [&](std::uint64_t most) {
          const Address start = region.end - page_down(std::min<std::uint64_t>(limit.rlim_cur, most));
          return Range{std::min(region.start, std::max(start, floor)), region.end};
        };
        stack_ = reaching(largest_mapped);
        must_move_start_ = reaching(largest_kept_clear).overlaps(kernel_stack_);
      }
      floor = region.end + stack_guard_bytes;
    }
    const auto is_hit = [&](const Region& region) { return place_of(region).overlaps(kernel_stack_); };
    const bool is_in_the_way = std::ranges::any_of(tables_.regions(), is_hit);
    must_move_start_ = (must_move_start_ || is_in_the_way) && NewStart::can_move();
    return is_in_the_way && !must_move_start_ ? collision : Failure{};
  }

  [[nodiscard]] Range place_of(const Region& region) const {
    return (region.marks & mark::stack) != 0 ? stack_ : range_of(region);
  }

  // Without address randomization, the same kernel puts the same vDSO in the same place.
  [[nodiscard]] bool is_there_already(const Region& region) const {
    return (region.marks & mark::vdso) != 0 && !must_move_vdso_ && region.start == vdso_.code().start &&
           checksum_of(vdso_.code()) == tables_.header->vdso_checksum;
  }

  [[nodiscard]] bool must_be_staged(Range place) const {
    return overlaps_any(own_, place) || place.overlaps(vdso_.whole()) ||
           place.overlaps({kernel_stack_.start - 2 * stack_guard_bytes, kernel_stack_.end});
  }

  // Finds addresses that neither process uses. Programs lie below or above where the search starts.
  [[nodiscard]] Range find_room(std::uint64_t bytes) const {
    Address start = (Address{1} << 44) + page_down(address_of(tables_.header) % (Address{1} << 40));
    for (Address tried = 0; tried != start;) {
      tried = start;
      const auto pass = [&](Range used) { start = used.overlaps({start, start + bytes}) ? used.end : start; };
      for (const Region& region : tables_.regions()) pass(place_of(region));
      for (const Range used : own_.items()) pass(used);
      for (const Range used : kernels_.items()) pass(used);
      pass(kernel_stack_);
      pass(vdso_.whole());
    }
    return {start, start + bytes};
  }

  // The room holds: the tables, the arrival | the script's runner, its calls | the vDSO | the staged mappings.
  Failure make_room() {
    must_move_vdso_ = std::ranges::any_of(tables_.regions(), [&](const Region& region) {
      return place_of(region).overlaps(vdso_.whole()) && !is_there_already(region);
    });
    const std::uint64_t vdso_bytes = must_move_vdso_ ? vdso_.whole().bytes() : 0;
    std::uint64_t staged_bytes = 0;
    std::size_t call_count = own_.count + 2;
    for (const Region& region : tables_.regions()) {
      if (is_there_already(region)) continue;
      if (overlaps_any(kernels_, place_of(region))) return collision;
      if (!must_be_staged(place_of(region))) continue;
      staged_bytes += place_of(region).bytes();
      ++call_count;
    }
    const Range used_stack{page_down(address_of(this)), kernel_stack_.end};
    const std::uint64_t tables_bytes = page_up(table_bytes(*tables_.header));
    const std::uint64_t arrival_bytes = page_up(sizeof(Arrival) + tables_.files().size() * sizeof(Renumbering) +
                                                NewStart::bytes_to_carry(start_, used_stack, must_move_start_));
    const std::uint64_t script_bytes = page_bytes + page_up(call_count * sizeof(Call));
    room_ = find_room(tables_bytes + arrival_bytes + script_bytes + vdso_bytes + staged_bytes);
    Arena arena{{room_.start + tables_bytes, room_.start + tables_bytes + arrival_bytes}};
    const Range script{arena.left.end, arena.left.end + script_bytes};
    if (must_move_vdso_) vdso_.plan_move(script.end);
    staging_ = script.end + vdso_bytes;

    if (kernel(SYS_mmap, room_.start, tables_bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED, file_, 0) == -1 ||
        kernel(SYS_mmap, arena.left.start, arrival_bytes + script_bytes, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == -1)
      return {"the kernel refused a mapping", errno};
    std::ranges::copy(script_runner(), at<char>(script.start));
    if (kernel(SYS_mprotect, script.start, page_bytes, PROT_READ | PROT_EXEC) != 0)
      return {"the kernel does not let this process make code", errno};

    arrival_ = arena.take<Arrival>(1).data();
    renumberings_ = {arena.take<Renumbering>(tables_.files().size())};
    *arrival_ = {NewStart::carry(start_, used_stack, must_move_start_, arena), {}, {at<Header>(room_.start)}, script};
    calls_ = {{at<Call>(script.start + page_bytes), call_count}};
    for (const Range range : own_.items()) calls_.add({SYS_munmap, {range.start, range.bytes()}});
    arrival_->start.set_vdso(vdso_.final_address());
    if (must_move_start_) calls_.add({SYS_munmap, {kernel_stack_.start, kernel_stack_.bytes()}});
    return {};
  }

  Failure map_regions() {
    RegionMapper mapper(file_, tables_, vdso_, renumberings_);
    for (const Region& region : tables_.regions()) {
      ++tried_regions_;
      if (is_there_already(region)) continue;
      Range place = place_of(region);
      if (must_be_staged(place)) {
        calls_.add({SYS_mremap, {staging_, place.bytes(), place.bytes(), MREMAP_MAYMOVE | MREMAP_FIXED, place.start}});
        place = {staging_, staging_ + place.bytes()};
        staging_ = place.end;
      }
      if (const Failure failure = mapper.map(region, place)) return failure;
    }
    arrival_->renumberings = renumberings_.items();
    calls_.add(call_to_set_thread_pointer(tables_.header->thread_pointer));
    return {};
  }

  Failure commit() {
    if (!request_cpu_permissions(tables_.header->cpu_permissions))
      return {"the kernel does not allow registers that the saved process uses", errno};
    const SignalMask mask = set_signal_mask(all_signals);
    Rseq rseq;
    const bool is_unregistered = rseq.unregister();
    if (is_unregistered && vdso_.move() && (!must_move_start_ || arrival_->start.announce_move())) {
      kernel(SYS_close, file_);
      run_script(arrival_->script.start, calls_.items(), tables_.header->stack_pointer, arrival_);
    }
    vdso_.move_back();
    rseq.register_again();
    set_signal_mask(mask);
    return is_unregistered ? collision : Failure{"the kernel keeps its hold on this thread's memory"};
  }

  Failure undo(Failure failure) {
    static char path[PATH_MAX];
    failure.path = std::strncpy(path, failure.path, sizeof path - 1);
    if (tables_.header == nullptr) return failure;
    for (const Region& region : tables_.regions().first(tried_regions_)) {
      const Range place = place_of(region);
      if (!is_there_already(region) && !must_be_staged(place)) kernel(SYS_munmap, place.start, place.bytes());
    }
    if (room_.bytes() != 0) kernel(SYS_munmap, room_.start, room_.bytes());
    if (original_break_ != 0) kernel(SYS_brk, original_break_);
    kernel(SYS_munmap, tables_.header, table_bytes(*tables_.header));
    return failure;
  }

  int file_;
  const Start& start_;
  Tables tables_;
  Address original_break_ = 0;

  // This process.
  Range own_ranges_[256];
  Range kernels_ranges_[8];
  List<Range> own_{own_ranges_};
  List<Range> kernels_{kernels_ranges_};  // what else the kernel has mapped, which can neither go nor move
  Range kernel_stack_;
  Vdso vdso_;

  Range stack_;
  bool must_move_start_ = false;  // the kernel's stack is in the way, so what it holds is copied
  bool must_move_vdso_ = false;
  Range room_;
  Address staging_ = 0;
  std::size_t tried_regions_ = 0;
  Arrival* arrival_ = nullptr;
  List<Renumbering> renumberings_;
  List<Call> calls_;
};

}  // namespace

Failure resume(int file, const Start& start) {
  if (!is_supported_machine()) return {"unsupported"};
  if (has_other_threads()) return {"the new process has started a thread"};
  return Resumer(file, start).resume();
}

}  // namespace glowplug::snapshot
