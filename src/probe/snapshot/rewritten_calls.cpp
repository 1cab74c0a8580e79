#include "probe/snapshot/rewritten_calls.hpp"

#include <sys/mman.h>

#include "probe/snapshot/machine.hpp"

namespace glowplug::snapshot {

Restored restore_calls(Address page, const Mapping& mapping, Address readable_end, int file) {
  Restored restored = Restored::nothing;
  for (Address place = page; place < page + page_bytes && place + rewritten_call_bytes <= readable_end; ++place) {
    if (!is_rewritten_call(place)) continue;
    const Range call{place, place + rewritten_call_bytes};
    if (kernel(SYS_mprotect, page, page_up(call.end) - page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0 ||
        !transfer(SYS_pread64, file, call, mapping.offset + place - mapping.range.start))
      return Restored::not_all;
    restored = Restored::all;
  }
  return restored;
}

}  // namespace glowplug::snapshot
