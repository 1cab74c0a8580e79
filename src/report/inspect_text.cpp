#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "binary/gpu_models.hpp"
#include "report/inspect.hpp"

namespace glowplug {
namespace {

using namespace inspect;

constexpr std::size_t most_files_listed = 12;
constexpr std::size_t most_kernels_listed = 4;

std::string size_text(std::uint64_t bytes) {
  if (bytes >= 1 << 20) return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
  return bytes >= 1 << 10 ? fmt::format("{} KiB", bytes >> 10) : fmt::format("{} bytes", bytes);
}

// "cubins sm_80 sm_86; PTX sm_86"
std::string images_text(const FileResult& file) {
  std::map<ImageKind, std::set<Arch>> kinds;
  for (const ImageCount& images : file.images) kinds[images.kind].insert(images.arch);
  Strings parts;
  for (const auto& [kind, archs] : kinds) {
    parts.emplace_back(kind == ImageKind::cubin ? "cubin" : kind == ImageKind::ptx ? "PTX" : "LTO-IR");
    for (const Arch arch : archs) parts.back() += " " + arch.name();
  }
  return join(parts, "; ");
}

// What all paths start with, up to a slash. It is printed once.
std::string common_folder(const std::vector<FileResult>& files) {
  if (files.size() < 2) return "";
  const std::string& first = files.front().path;
  const std::string shared(first.begin(), std::ranges::mismatch(first, files.back().path).in1);
  const std::string folder = shared.substr(0, shared.rfind('/') + 1);
  return folder == "/" ? "" : folder;
}

class View {
 public:
  View(const Result& result, const Terminal& terminal)
      : result_(result), terminal_(terminal), folder_(common_folder(result.files)) {}

  std::string text() {
    if (!folder_.empty()) line("In {}", printable(folder_));
    if (result_.is_matrix) matrix();
    for (std::size_t index = 0; !result_.is_matrix && index < result_.machines.size(); ++index) machine(index);
    if (!result_.notes.empty()) paragraph();
    for (const std::string& note : result_.notes) line("{}", printable(note));
    if (result_.rebuild) rebuild(*result_.rebuild);
    if (result_.self_containment) self_containment(*result_.self_containment);
    if (!result_.unmet.empty()) {
      heading(fmt::format("--require {} is not met for {}.",
                          result_.requirement == Requirement::native ? "native" : "runs", join(result_.unmet, ", ")));
    }
    return std::move(text_);
  }

 private:
  template <typename... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    text_ += fmt::format(format, std::forward<Values>(values)...) + "\n";
  }

  void paragraph() {
    if (!text_.empty()) text_ += "\n";
  }

  void heading(const std::string& title) {
    paragraph();
    line("{}", terminal_.paint(Colour::bold, title));
  }

  [[nodiscard]] std::string short_path(const std::string& path) const {
    return printable(path.starts_with(folder_) ? path.substr(folder_.size()) : path);
  }

  [[nodiscard]] std::string painted(Verdict verdict, int width = 0) const {
    static const std::map<Verdict, Colour> colours{{Verdict::none, Colour::dim},
                                                   {Verdict::native, Colour::green},
                                                   {Verdict::jit, Colour::yellow},
                                                   {Verdict::fails, Colour::red}};
    return terminal_.paint(colours.at(verdict), fmt::format("{:<{}}", name_of(verdict), width));
  }

  // The generation's name above its first column; a column is as wide as that name needs.
  [[nodiscard]] std::string_view generation_above(std::size_t index) const {
    const auto generation = [&](std::size_t at) { return generation_of(result_.machines[at].target.capability); };
    return index == 0 || generation(index) != generation(index - 1) ? generation(index) : "";
  }

  [[nodiscard]] std::string row(const std::function<std::string(std::size_t index, int width)>& cell) const {
    std::string cells;
    for (std::size_t index = 0; index < result_.machines.size(); ++index) {
      const bool is_alone = index + 1 < result_.machines.size() && !generation_above(index + 1).empty();
      cells += cell(index, std::max(7, is_alone ? static_cast<int>(generation_above(index).size()) + 1 : 0));
    }
    return cells;
  }

  void matrix() {
    paragraph();
    if (result_.files.empty()) return line("No GPU code was found.");
    const std::string generations =
        row([&](std::size_t index, int width) { return fmt::format("{:<{}}", generation_above(index), width); });
    const std::string names = row([&](std::size_t index, int width) {
      return fmt::format("{:<{}}", Arch{result_.machines[index].target.capability}.name(), width);
    });
    line("{}\n{}", terminal_.paint(Colour::bold, trim(generations)), terminal_.paint(Colour::bold, trim(names)));
    for (const FileResult& file : result_.files) {
      line("{}{}{}", row([&](std::size_t index, int width) { return painted(file.judgements[index].verdict, width); }),
           short_path(file.path), file.is_optional ? " (optional)" : "");
    }
    if (result_.files.size() > 1) {
      line("{}{}", row([&](std::size_t index, int width) { return painted(result_.verdicts[index], width); }),
           terminal_.paint(Colour::bold, "all together"));
    } else if (!result_.files.front().images.empty()) {
      line("\nIt has {}.", images_text(result_.files.front()));
    }
    line("\nnative: starts at once. jit: waits while the driver compiles PTX. none: has no kernels.");
    line("Add --gpu for the cause and the fix.");
  }

  void machine(std::size_t index) {
    const auto& [target, name] = result_.machines[index];
    const Verdict verdict = result_.verdicts[index];
    std::uint64_t ptx_bytes = 0;
    std::vector<const FileResult*> notable;
    for (const FileResult& file : result_.files) {
      const Judgement& judgement = file.judgements[index];
      if (!file.is_optional) ptx_bytes += judgement.ptx_bytes;
      const bool is_alone = result_.files.size() == 1 && !file.images.empty();
      // Among an environment's many libraries, kernels for other GPUs are the rule and not news.
      const bool lacks_some = judgement.missing_matters && result_.files.size() <= most_files_listed;
      if (judgement.verdict >= Verdict::jit || lacks_some || is_alone) notable.push_back(&file);
    }
    const std::string gpu = Arch{target.capability}.name() + (name.empty() ? "" : " (" + printable(name) + ")");
    const std::string driver = target.driver.name.empty() ? "a current driver" : "driver " + target.driver.name;
    paragraph();
    line("{} with {}: {}", terminal_.paint(Colour::bold, gpu), driver, painted(verdict));
    if (verdict == Verdict::none) line("  No GPU code was found.");
    if (verdict == Verdict::native) line("  It starts without compiling anything.");
    if (verdict == Verdict::jit) {
      line("  The driver must compile up to {} of PTX, at every start unless its cache keeps the result.",
           size_text(ptx_bytes));
    }

    std::ranges::stable_sort(notable, std::greater(), [&](const FileResult* file) {
      return std::tuple(!file->is_optional, file->judgements[index].verdict, file->judgements[index].ptx_bytes);
    });
    std::set<int> errors;
    for (const FileResult* file : notable) {
      const int error = file->judgements[index].error;
      if (error == 0 || file->is_optional || !errors.insert(error).second) continue;
      line("  CUDA error {}: {}", error, cuda_error_text(error));
    }
    for (std::size_t shown = 0; shown < std::min(notable.size(), most_files_listed); ++shown) {
      file(*notable[shown], notable[shown]->judgements[index]);
    }
    if (notable.size() > most_files_listed) {
      line("  and {}; --json lists all", counted(notable.size() - most_files_listed, "more file"));
    }
  }

  void file(const FileResult& file, const Judgement& judgement) {
    const std::string indent(10, ' ');
    line("  {}{}{}", painted(judgement.verdict, 8), short_path(file.path),
         file.is_optional ? " (optional: it counts only if the program uses it)" : "");
    if (judgement.verdict == Verdict::jit) {
      line("{}{} of PTX in {}", indent, size_text(judgement.ptx_bytes),
           counted(judgement.jit_containers.size(), "container"));
    }
    if (judgement.verdict == Verdict::fails) line("{}{}", indent, judgement.cause);
    if (judgement.verdict != Verdict::native || result_.files.size() == 1) {
      line("{}has {}{}", indent, images_text(file), file.toolkit ? "; built with CUDA " + file.toolkit.text() : "");
    }
    if (!judgement.missing_matters && (judgement.verdict != Verdict::fails || result_.files.size() > 1)) return;
    if (judgement.verdict != Verdict::fails) {
      line("{}{} for other GPUs only; a launch from there fails with error 209", indent,
           counted(judgement.missing_containers, "container") + (judgement.missing_containers == 1 ? " is" : " are"));
    }
    const Strings& kernels = judgement.missing_kernels;
    const std::size_t listed = std::min(kernels.size(), most_kernels_listed);
    const std::size_t room = std::max(terminal_.columns - 20, 40);
    for (std::size_t index = 0; index < listed; ++index) {
      const std::string name = printable(kernels[index]);
      line("{}lacks {}", indent, name.size() > room ? name.substr(0, room - 3) + "..." : name);
    }
    if (listed > 0 && listed < kernels.size()) line("{}and more", indent);
  }

  void rebuild(const Rebuild& fix) {
    heading("Fix");
    for (const std::string& sentence : fix.advice) line("  {}", sentence);
    line("  Install a build for {}, or make one with the line that suits its build system:",
         result_.machines.size() == 1 ? "this GPU" : "these GPUs");
    line("    export TORCH_CUDA_ARCH_LIST=\"{}\"", fix.torch_cuda_arch_list);
    line("    cmake -DCMAKE_CUDA_ARCHITECTURES=\"{}\" ...", fix.cmake_cuda_architectures);
    line("    nvcc {} ...", fix.gencode);
  }

  void self_containment(const SelfContainment& report) {
    heading(report.missing.empty()
                ? (report.declared.empty() ? "Self-contained: yes" : "Self-contained: with its declared dependencies")
                : "Self-contained: no");
    for (const NeededLibrary& library : report.missing) {
      const std::size_t others = library.needed_by.size() - 1;
      line("  {} {}, needed by {}{}", terminal_.paint(Colour::red, "missing "), printable(library.name),
           short_path(library.needed_by.front()), others == 0 ? "" : " and " + counted(others, "other"));
      if (library.is_among_inputs)
        line("           it is at {}, but no RPATH leads there", short_path(library.found_at));
    }
    std::map<std::string, Strings> by_supplier;
    for (const NeededLibrary& library : report.declared) by_supplier[library.supplied_by].push_back(library.name);
    for (const auto& [supplier, names] : by_supplier) {
      line("  declared {} supplies {}", printable(supplier), printable(join(names, ", ")));
    }
    Strings needs;
    if (!report.least_glibc.empty()) needs.push_back("glibc " + report.least_glibc);
    if (!report.least_glibcxx.empty()) needs.push_back("a libstdc++ with GLIBCXX_" + report.least_glibcxx);
    if (!report.least_driver.empty()) needs.push_back("driver " + report.least_driver);
    if (!needs.empty()) line("  The target needs at least: {}.", printable(join(needs, ", ")));
    if (report.commands.empty()) return;
    heading("To bundle the rest");
    for (const std::string& command : report.commands) line("    {}", printable(command));
  }

  const Result& result_;
  const Terminal& terminal_;
  std::string folder_;
  std::string text_;
};

}  // namespace

std::string inspect_text(const Result& result, const Terminal& terminal) {
  return View(result, terminal).text();
}

}  // namespace glowplug
