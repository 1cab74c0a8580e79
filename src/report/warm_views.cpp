#include "report/warm_views.hpp"

#include <fmt/format.h>

#include "base/json.hpp"
#include "report/reasons.hpp"

namespace glowplug {
namespace {

using Variables = std::map<std::string, std::optional<std::string>>;

std::string counted_entries(std::size_t count, const std::string& kind) {
  return counted(count, kind == "profile" || kind == "snapshot" ? kind : printable(kind) + " file");
}

std::string variables_text(const Variables& variables) {
  std::string text = variables.empty() ? "" : "\nSet these, so that every program finds the compiled kernels:\n";
  for (const auto& [name, value] : variables) {
    text += value ? fmt::format("  export {}={}\n", name, shell_quote(*value)) : fmt::format("  unset {}\n", name);
  }
  return text;
}

Json variables_json(const Variables& variables) {
  Json object = Json::object();
  for (const auto& [name, value] : variables) object[name] = value ? Json(*value) : Json();
  return object;
}

std::string bytecode_text(const warm::BytecodeResult& bytecode) {
  Strings parts{fmt::format("{} of {} had it", bytecode.current, counted(bytecode.sources, "module"))};
  if (bytecode.beside_sources > 0) parts.push_back(fmt::format("{} compiled in place", bytecode.beside_sources));
  if (bytecode.in_cache > 0) parts.push_back(fmt::format("{} compiled for `glowplug run`", bytecode.in_cache));
  if (bytecode.left > 0) parts.push_back(fmt::format("{} left as source", bytecode.left));
  return fmt::format("Bytecode  {}\n", join(parts, ", "));
}

std::string kernels_text(const warm::KernelResult& kernels) {
  if (!kernels.why_skipped.empty()) return fmt::format("PTX       skipped: {}\n", kernels.why_skipped);
  if (kernels.images == 0) return "PTX       none to compile for this GPU\n";
  const std::string how = kernels.was_done_before
                              ? "were compiled before"
                              : fmt::format("are compiled: {:.1f} s in {}, for {:.1f} s of work", kernels.seconds,
                                            counted(kernels.processes, "process", "es"), kernels.all_images_s);
  return fmt::format("PTX       {} of {} in {} {}\nJIT cache {}{}\n", kernels.loaded, counted(kernels.images, "image"),
                     counted(kernels.files, "file"), how, printable(kernels.cache.native()),
                     kernels.why_moved.empty() ? "" : ", since the usual place " + kernels.why_moved);
}

std::string snapshot_text(const warm::SnapshotResult& snapshot) {
  const std::string why = snapshot.why_not_on_disk ? printable(evidence_of(*snapshot.why_not_on_disk)) : "";
  if (!snapshot.manifest) return fmt::format("Snapshot  none: {}\n", why);
  std::string text = fmt::format(
      "Snapshot  {} {:.1f} s of imports in {:.0f} MiB, {}\n", snapshot.is_new ? "holds" : "already holds",
      snapshot.manifest->seconds, snapshot.size_mib,
      snapshot.path.empty() ? "in memory only" + (why.empty() ? "" : ": " + why) : printable(snapshot.path.native()));
  for (const auto& late : snapshot.manifest->late) {
    if (late.because_of.empty())
      text += printable(fmt::format("          left out: {}, since {}", late.module, late.why)) + "\n";
  }
  return text;
}

Json snapshot_json(const warm::SnapshotResult& snapshot) {
  const auto& why = snapshot.why_not_on_disk;
  return {{"exists", snapshot.manifest.has_value()},
          {"path", snapshot.path.empty() ? Json() : Json(snapshot.path.native())},
          {"size_mib", snapshot.size_mib},
          {"is_new", snapshot.is_new},
          {"reason_id", why ? Json(name_of(why->id)) : Json()},
          {"reason", why ? Json(evidence_of(*why)) : Json()}};
}

Json stocks_list(const warm::Stocks& stocks) {
  Json list = Json::array();
  for (const auto& each : stocks) {
    list.push_back(
        {{"kind", each.kind}, {"folder", each.folder.native()}, {"entries", each.entries}, {"bytes", each.bytes}});
  }
  return list;
}

}  // namespace

std::string warm_text(const warm::Result& result) {
  std::string text = fmt::format("Disk      {} read ahead\n", counted(result.files_fetched, "file"));
  if (result.bytecode) text += bytecode_text(*result.bytecode);
  text += kernels_text(result.kernels);
  if (result.snapshot) text += snapshot_text(*result.snapshot);
  for (const auto& [path, what] : result.kernels.problems)
    text += printable(fmt::format("Problem   {}: {}", path, what)) + "\n";
  return text + variables_text(result.kernels.variables);
}

std::string warm_json(const warm::Result& result) {
  Json document = json_document();
  document["files"] = result.files_fetched;
  document["bytecode"] = nullptr;
  if (const auto& bytecode = result.bytecode) {
    document["bytecode"] = {{"modules", bytecode->sources},
                            {"current", bytecode->current},
                            {"in_place", bytecode->beside_sources},
                            {"in_cache", bytecode->in_cache},
                            {"left", bytecode->left}};
  }
  const warm::KernelResult& kernels = result.kernels;
  document["ptx"] = {{"skipped", kernels.why_skipped.empty() ? Json() : Json(kernels.why_skipped)},
                     {"images", kernels.images},
                     {"compiled", kernels.loaded},
                     {"processes", kernels.processes},
                     {"seconds", kernels.seconds},
                     {"longest_image_s", kernels.longest_image_s},
                     {"all_images_s", kernels.all_images_s},
                     {"cache", kernels.cache.empty() ? Json() : Json(kernels.cache.native())}};
  document["snapshot"] = result.snapshot ? snapshot_json(*result.snapshot) : Json();
  document["variables"] = variables_json(kernels.variables);
  document["problems"] = Json::array();
  for (const auto& [path, what] : kernels.problems) document["problems"].push_back({{"path", path}, {"what", what}});
  return json_text(document);
}

std::string stocks_text(const warm::Stocks& stocks) {
  std::string text;
  for (const auto& each : stocks) {
    text += fmt::format("  {:<21} {:8.1f} MiB  {}\n", counted_entries(each.entries, each.kind),
                        static_cast<double>(each.bytes) / (1 << 20), printable(each.folder.native()));
  }
  return text;
}

std::string stocks_json(const warm::Stocks& stocks) {
  Json document = json_document();
  document["holdings"] = stocks_list(stocks);
  return json_text(document);
}

std::string imported_text(const warm::Imported& imported) {
  std::string text = "Imported:\n" + stocks_text(imported.taken);
  if (imported.already_here > 0) text += fmt::format("Here already: {}\n", counted(imported.already_here, "file"));
  for (const auto& [what, count] : imported.left) {
    text += fmt::format("Left {}: {}\n", counted_entries(count, what.first), printable(what.second));
  }
  return text + variables_text(imported.variables);
}

std::string imported_json(const warm::Imported& imported) {
  Json document = json_document();
  document["holdings"] = stocks_list(imported.taken);
  document["already_here"] = imported.already_here;
  document["left"] = Json::array();
  for (const auto& [what, count] : imported.left) {
    document["left"].push_back({{"kind", what.first}, {"entries", count}, {"why", what.second}});
  }
  document["variables"] = variables_json(imported.variables);
  return json_text(document);
}

}  // namespace glowplug
