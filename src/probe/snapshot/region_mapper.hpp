// Maps a snapshot's regions, one at a time, and checks each file on the descriptor that it maps.
#pragma once

#include "probe/snapshot/loader_state.hpp"
#include "probe/snapshot/snapshot.hpp"
#include "probe/snapshot/tables.hpp"
#include "probe/snapshot/vdso.hpp"

namespace glowplug::snapshot {

class RegionMapper {
 public:
  RegionMapper(int snapshot, Tables tables, const Vdso& vdso, List<Renumbering>& renumberings)
      : snapshot_(snapshot), tables_(tables), vdso_(vdso), renumberings_(renumberings) {}
  ~RegionMapper() { close_file(); }
  RegionMapper(const RegionMapper&) = delete;
  RegionMapper& operator=(const RegionMapper&) = delete;

  // Makes one mapping of `place`, which is free. The contents end with it: a stack's place is larger than its region.
  Failure map(const Region& region, Range place);

 private:
  Failure open_file(std::uint32_t index);
  void close_file();
  Failure map_contents(const Region& region, Range place);
  Failure copy_contents(const Region& region, Range place);

  int snapshot_;
  Tables tables_;
  const Vdso& vdso_;
  List<Renumbering>& renumberings_;
  int file_ = -1;  // a library's regions come together, so one descriptor is enough
  std::uint32_t file_index_ = 0;
  std::uint32_t seen_files_ = 0;
};

}  // namespace glowplug::snapshot
