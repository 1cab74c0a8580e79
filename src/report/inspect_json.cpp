#include <algorithm>

#include "base/json.hpp"
#include "report/inspect.hpp"

namespace glowplug {
namespace {

using namespace inspect;

std::string key_of(const Machine& machine) {
  return Arch{machine.target.capability}.name();
}

// Of one placement, or of all.
Json images_json(const FileResult& file, std::optional<Placement> placement = std::nullopt) {
  std::map<std::pair<ImageKind, Arch>, std::size_t> counts;
  for (const ImageCount& images : file.images) {
    if (!placement || images.placement == placement) counts[{images.kind, images.arch}] += images.count;
  }
  Json list = Json::array();
  for (const auto& [key, count] : counts) {
    list.push_back({{"kind", name_of(key.first)}, {"arch", key.second.name()}, {"count", count}});
  }
  return list;
}

Json details_json(const Judgement& judgement) {
  Json error;
  if (judgement.verdict == Verdict::fails) {
    error = {{"code", judgement.error}, {"message", cuda_error_text(judgement.error)}, {"cause", judgement.cause}};
  }
  return {{"ptx_bytes", judgement.ptx_bytes},
          {"jit_containers", judgement.jit_containers.size()},
          {"error", error},
          {"missing_containers", judgement.missing_containers},
          {"missing_kernels", judgement.missing_kernels},
          {"least_driver", or_null(judgement.least_driver)}};
}

Json file_json(const FileResult& file, const std::vector<Machine>& machines) {
  Json verdicts = Json::object();
  Json details = Json::object();
  for (std::size_t index = 0; index < machines.size(); ++index) {
    verdicts[key_of(machines[index])] = name_of(file.judgements[index].verdict);
    details[key_of(machines[index])] = details_json(file.judgements[index]);
  }
  return {{"path", file.path},
          {"images", images_json(file)},
          {"verdicts", verdicts},
          {"optional", file.is_optional},
          {"cuda", file.toolkit ? Json(file.toolkit.text()) : Json()},
          {"relocatable_images", images_json(file, Placement::relocatable)},
          {"embedded_images", images_json(file, Placement::embedded)},
          {"details", details}};
}

Json libraries_json(const std::vector<NeededLibrary>& libraries) {
  Json list = Json::array();
  for (const NeededLibrary& library : libraries) {
    list.push_back({{"name", library.name},
                    {"needed_by", library.needed_by},
                    {"supplied_by", or_null(library.supplied_by)},
                    {"found_at", or_null(library.found_at)}});
  }
  return list;
}

}  // namespace

std::string inspect_json(const Result& result) {
  Json document = json_document();
  document["verdicts"] = Json::object();
  for (const char* list : {"missing_libraries", "gpus", "files", "errors"}) document[list] = Json::array();
  for (std::size_t index = 0; index < result.machines.size(); ++index) {
    const Machine& machine = result.machines[index];
    document["verdicts"][key_of(machine)] = name_of(result.verdicts[index]);
    document["gpus"].push_back({{"arch", key_of(machine)},
                                {"name", or_null(machine.gpu_name)},
                                {"driver", or_null(machine.target.driver.name)}});
  }
  for (const FileResult& file : result.files) document["files"].push_back(file_json(file, result.machines));
  for (const auto& [path, cause] : result.unreadable) document["errors"].push_back({{"path", path}, {"cause", cause}});
  document["notes"] = result.notes;
  document["unmet"] = result.unmet;
  document["fix"] = nullptr;
  if (const auto& rebuild = result.rebuild) {
    document["fix"] = {{"advice", rebuild->advice},
                       {"TORCH_CUDA_ARCH_LIST", rebuild->torch_cuda_arch_list},
                       {"CMAKE_CUDA_ARCHITECTURES", rebuild->cmake_cuda_architectures},
                       {"gencode", rebuild->gencode}};
  }
  document["self_contained"] = nullptr;
  if (const auto& report = result.self_containment) {
    for (const NeededLibrary& library : report->missing) document["missing_libraries"].push_back(library.name);
    document["self_contained"] = {
        {"missing", libraries_json(report->missing)},    {"declared", libraries_json(report->declared)},
        {"least_glibc", or_null(report->least_glibc)},   {"least_glibcxx", or_null(report->least_glibcxx)},
        {"least_driver", or_null(report->least_driver)}, {"commands", report->commands}};
  }
  return json_text(document);
}

}  // namespace glowplug
