#include "warm/carried_snapshots.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "host/settings.hpp"
#include "host/state_folders.hpp"
#include "profile/history.hpp"
#include "snapshot/shared_history.hpp"

namespace glowplug::warm {
namespace {

constexpr std::size_t piece_bytes = 16 << 20;

void export_pieces(BundleWriter& bundle, const BundleEntry& entry, int file, Stock& stock) {
  std::string piece(piece_bytes, '\0');
  for (off_t offset = 0;;) {
    const ssize_t size = ::pread(file, piece.data(), piece.size(), offset);
    if (size < 0) throw errno_error("cannot read the snapshot " + entry.name);
    if (size == 0) break;
    bundle.add(entry, {piece.data(), static_cast<std::size_t>(size)});
    offset += size;
    stock.bytes += size;
  }
  ++stock.entries;
}

// Nothing if it is stored.
std::optional<std::string> write_pieces(BundleReader& bundle, std::span<const BundleEntry> pieces, const Shelf& shelf,
                                        const Settings& settings) {
  double mib = 0;
  for (const BundleEntry& piece : pieces) mib += static_cast<double>(piece.size) / (1 << 20);
  if (const auto trouble = shelf.make_room(mib, cap_on(shelf, settings))) return trouble->detail;
  Shelf::Draft draft(shelf, pieces.front().name, snapshot_ending);
  const auto write = [&](const BundleEntry& piece) { return write_all(draft.fd(), bundle.content_of(piece)); };
  if (draft.fd() >= 0 && std::ranges::all_of(pieces, write) && draft.publish()) return std::nullopt;
  return std::strerror(errno);
}

void import_history(const std::string& command, History history, const Environment& environment) {
  const Store store(environment);
  std::erase_if(history.uses,
                [&](const auto& use) { return ::access(store.path_of(use.snapshot).c_str(), F_OK) != 0; });
  if (history.uses.empty()) return;
  share_history(store, command, history, {}, "");
  change_history(cache_folder(environment), command, [&](History& own) { add_history(own, history); });
}

}  // namespace

Stock export_snapshots(BundleWriter& bundle, const Environment& environment) {
  const Store store(environment);
  Stock stock{"snapshot", store.shelves_to_fill(false).front().folder()};
  for (const auto& name : store.names()) {
    const Shelf& shelf = store.shelf_of(name);
    const auto found = shelf.open(name);
    const auto* snapshot = std::get_if<Snapshot>(&found);
    if (snapshot == nullptr || snapshot->manifest.build != own_build()) continue;
    BundleEntry entry{"snapshot", name, fs::path(snapshot->manifest.python).parent_path(), own_build()};
    export_pieces(bundle, entry, snapshot->file.get(), stock);
    entry.kind = "footprint";
    if (const auto footprint = shelf.read(name, footprint_ending)) bundle.add(entry, *footprint);
  }
  for (const auto& command : list_folder(cache_folder(environment) / history_subfolder)) {
    const BundleEntry entry{"history", command, "", own_build()};
    const History history = as_seen_elsewhere(load_history(cache_folder(environment), command));
    if (is_digest(command) && !history.uses.empty()) bundle.add(entry, encode_history(history));
  }
  return stock;
}

bool is_about_a_snapshot(const BundleEntry& entry) {
  return entry.kind == "snapshot" || entry.kind == "footprint" || entry.kind == "history";
}

void import_snapshot_file(BundleReader& bundle, std::span<const BundleEntry> pieces, const Environment& environment,
                          Imported& result) {
  const BundleEntry& entry = pieces.front();
  if (entry.kind == "history") return import_history(entry.name, decode_history(bundle.content_of(entry)), environment);
  const Store store(environment);
  const bool is_here = ::access(store.path_of(entry.name).c_str(), F_OK) == 0;
  if (entry.kind == "footprint") {
    if (is_here) store.shelf_of(entry.name).write(entry.name, footprint_ending, bundle.content_of(entry));
    return;
  }
  if (is_here) return void(++result.already_here);
  const Settings settings = load_settings(environment, std::nullopt);
  std::optional<std::string> trouble = "snapshots = \"never\"";
  for (const Shelf& shelf : settings.snapshots == Wish::never ? std::vector<Shelf>() : store.shelves_to_fill(false)) {
    if (trouble = write_pieces(bundle, pieces, shelf, settings); trouble) continue;
    if (result.taken.back().kind != entry.kind) result.taken.push_back({entry.kind, shelf.folder()});
    ++result.taken.back().entries;
    for (const BundleEntry& piece : pieces) result.taken.back().bytes += piece.size;
    return;
  }
  ++result.left[{entry.kind, *trouble}];
}

}  // namespace glowplug::warm
