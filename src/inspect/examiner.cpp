#include "inspect/examiner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <tuple>

#include "binary/archive.hpp"
#include "binary/limits.hpp"
#include "inspect/walk.hpp"

namespace glowplug::inspect {
namespace {

constexpr std::uint64_t most_metadata_bytes = 4 << 20;

bool ends_with_any(std::string_view path, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return path.ends_with(ending); });
}

// Names never decide what a file is, only whether it is worth a complaint when its content is of no known kind.
bool should_be_archive(const Item& item) {
  if (item.is_installed) return false;
  const std::string_view name = std::string_view(item.path).substr(item.path.rfind('/') + 1);
  return item.is_named || name.substr(0, name.rfind('.')).ends_with(".tar") ||
         ends_with_any(name, {".whl", ".conda", ".deb", ".rpm", ".tar", ".tgz", ".txz", ".tbz2"});
}

bool should_be_binary(std::string_view path) {
  const std::string_view stem = path.substr(0, path.find_last_not_of(".0123456789") + 1);
  return stem.ends_with(".so") || ends_with_any(path, {".cubin", ".fatbin"});
}

void complain_of_unknown_kind(std::string_view start, const Item& item) {
  if (const std::string_view kind = unread_archive_kind(start); !kind.empty() && !item.is_installed) {
    throw Error(fmt::format("it is {}, which glowplug does not read; unpack it first", kind));
  }
  if (start.starts_with("\xed\x43\x4e\x7f")) {  // NVSHMEM has some under the name of a fat binary
    if (item.is_named) throw Error("it is bare LTO-IR, which must be linked before a driver can load it");
    return;
  }
  if (!should_be_archive(item) && !should_be_binary(item.path)) return;
  const auto is_text = [](unsigned char letter) {
    return std::isprint(letter) != 0 || std::isspace(letter) != 0 || letter > 0x7f;
  };
  const bool is_linker_script = !start.empty() && std::ranges::all_of(start, is_text);
  const bool is_other_elf = start.starts_with("\177ELF") && start.size() > 6;
  if (!should_be_archive(item) && (is_linker_script || is_other_elf)) return;
  if (start.empty()) throw Error("truncated: it is empty");
  if (is_other_elf) throw Error("it is a 32-bit or big-endian ELF file; only x86-64 and AArch64 are read");
  if (start.starts_with("!<thin>")) throw Error("it is a thin archive, which holds no code; name its objects instead");
  throw Error("corrupt, or not an ELF file, static archive, fat binary, PTX, package or archive that glowplug reads");
}

void enter_archive(const Item& archive) {
  if (archive.depth < limits::archive_depth) return;
  throw Error(
      fmt::format("archives are nested over the limit of {} deep; unpack the outer one first", limits::archive_depth));
}

void count_member(const Item& archive, std::uint64_t size) {
  if (size > limits::member_bytes) {
    throw Error(fmt::format("a member is over the limit of {} GiB", limits::member_bytes >> 30));
  }
  if (archive.unpacked->bytes.fetch_add(size) + size > limits::archive_bytes) {
    throw Error(fmt::format("over the limit of {} GiB unpacked", limits::archive_bytes >> 30));
  }
  if (++archive.unpacked->members > limits::members) {
    throw Error(fmt::format("over the limit of {} members", limits::members));
  }
}

Item member_of(const Item& archive, const std::string& name, bool is_in_zip) {
  // A .conda or .deb package holds two tar files, which users need not know.
  const std::string_view own_name = std::string_view(archive.path).substr(archive.path.rfind('/') + 1);
  const bool is_conda_part =
      own_name.ends_with(".tar.zst") && (own_name.starts_with("pkg-") || own_name.starts_with("info-"));
  const bool is_debian_part = own_name.starts_with("data.tar") && archive.owner.ends_with(".deb");
  const std::string& package = archive.depth > 0 && (is_conda_part || is_debian_part) ? archive.owner : archive.path;
  return {.path = package + "!/" + name,
          .depth = archive.depth + 1,
          .place = place_of_member(name, is_in_zip),
          .owner = package,
          .unpacked = archive.unpacked};
}

FileResult summarise(const std::string& path, const GpuCode& code, const std::vector<Machine>& machines) {
  FileResult file{.path = path, .toolkit = code.toolkit};
  std::map<std::tuple<ImageKind, Arch, Placement>, std::size_t> counts;
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) ++counts[{image.kind, image.arch, container.placement}];
  }
  for (const auto& [key, count] : counts) {
    file.images.push_back({std::get<ImageKind>(key), std::get<Arch>(key), std::get<Placement>(key), count});
  }
  for (const Machine& machine : machines) file.judgements.push_back(judge(code, machine.target));
  return file;
}

}  // namespace

bool is_archive(std::string_view start) {
  return is_zip(start) || is_sequence(start) || is_packed(start) || !unread_archive_kind(start).empty();
}

void Examiner::attempt(const Item& item, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    note_unreadable(item, error.what());
  }
}

void Examiner::note_unreadable(const Item& item, const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  scan_.unreadable.push_back({item.path, cause});
}

void Examiner::examine(Source& source, const Item& item) {
  const std::string start(source.read_up_to(0, recognition_bytes).text());
  if (may_hold_gpu_code(start)) return examine_binary(source, item);
  if (options_.wants_shipment && is_system_package(start)) {
    throw Error(
        "--self-contained does not judge a .deb or .rpm, whose dependencies the system's package manager supplies");
  }
  if (is_zip(start)) {
    for (const ZipMember& member : open_zip(source, item)) examine_zip_member(source, item, member);
  } else if (is_sequence(start)) {
    examine_sequence(source, item);
  } else if (!is_packed(start) || !examine_packed(source, item)) {
    examine_file(source, item);
  }
}

void Examiner::examine_file(Source& source, const Item& item) {
  const bool may_be_ptx = item.is_named || item.path.ends_with(".ptx");
  // A long comment, such as a licence, can hide what PTX starts with.
  const std::string_view more = source.read_up_to(0, may_be_ptx ? ptx_recognition_bytes : recognition_bytes).text();
  if (may_hold_gpu_code(more)) return examine_binary(source, item);
  complain_of_unknown_kind(more, item);
}

void Examiner::examine_binary(Source& source, const Item& item) {
  const bool wants_linkage = options_.wants_shipment && is_elf(source.read_up_to(0, recognition_bytes).text());
  if (wants_linkage && source.is_sequential()) keep_for_linkage(source);
  const GpuCode code = read_gpu_code(source);
  FileResult file = summarise(item.path, code, options_.machines);
  // A loose image in an environment is some package's data, which it may never load.
  const bool is_loose =
      !code.uses_runtime && !code.containers.empty() && code.containers.front().placement == Placement::registered;
  file.is_optional = is_optional_library(item.path) || (item.is_installed && is_loose);
  Linkage linkage = wants_linkage ? read_linkage(source) : Linkage();

  const std::scoped_lock lock(mutex_);
  if (item.is_named || !file.images.empty()) scan_.files.push_back(std::move(file));
  if (linkage.machine == 0 || linkage.machine == elf_machine::cuda) return;
  if (item.is_outside && linkage.is_program) return;  // a venv's interpreter, which the target is expected to have
  scan_.shipment.files.push_back({item.path, item.place, item.owner, item.is_outside, std::move(linkage)});
}

std::vector<ZipMember> Examiner::open_zip(Source& source, const Item& zip) {
  enter_archive(zip);
  auto [members, damage] = list_zip(source);
  if (!damage.empty() && should_be_archive(zip)) note_unreadable(zip, damage);
  for (const ZipMember& member : members) count_member(zip, member.header.size);
  std::erase_if(members, [](const ZipMember& member) { return is_source_file(member.header.name); });
  return std::move(members);
}

void Examiner::examine_zip_member(Source& source, const Item& zip, const ZipMember& member) {
  const Item item = member_of(zip, member.header.name, true);
  if (!member.header.link.empty()) return add_link(item, member.header.link);
  attempt(item, [&] {
    read_zip_member(source, member, [&](Source& content) { examine_member(content, item, member.header.name); });
  });
}

void Examiner::examine_sequence(Source& source, const Item& archive) {
  enter_archive(archive);
  for_each_member(source, [&](const Member& member, Source& content) {
    count_member(archive, content.size());
    const std::string name = fs::path(member.header.name).lexically_normal();
    const Item item = member_of(archive, name, false);
    if (!member.header.link.empty()) return add_link(item, member.header.link);
    if (is_source_file(name)) return;
    if (!member.header.is_sparse) return attempt(item, [&] { examine_member(content, item, name); });
    if (should_be_binary(name) || should_be_archive(item))
      note_unreadable(item, "it is stored with holes; unpack it first");
  });
}

bool Examiner::examine_packed(Source& source, const Item& item) {
  // Going back in one member means unpacking all before it again, so more is remembered than in a zip file.
  constexpr std::uint64_t look_back = 4 << 20;
  std::optional<StreamSource> stream;
  std::string start;
  try {
    start = stream.emplace(unpacking(source), StreamSource::Options{.look_back = look_back})
                .read_up_to(0, recognition_bytes)
                .text();
  } catch (const Error&) {
    if (should_be_archive(item)) throw;
    return false;
  }
  if (may_hold_gpu_code(start) || is_zip(start)) {
    // One file, whose reader needs its size.
    const std::uint64_t size = stream->measure();
    count_member(item, size);
    examine(stream.emplace(unpacking(source), StreamSource::Options{size, look_back}), item);
  } else if (is_sequence(start)) {
    examine_sequence(*stream, item);
    stream->measure();  // to meet the checksum
  } else {
    const bool is_empty_tar = !start.empty() && start.find_first_not_of('\0') == std::string::npos;
    return is_empty_tar && should_be_archive(item);
  }
  return true;
}

void Examiner::examine_member(Source& source, const Item& member, const std::string& name) {
  const bool is_wheel_metadata = name.ends_with(".dist-info/METADATA") && std::ranges::count(name, '/') == 1;
  if (!options_.wants_shipment || (!is_wheel_metadata && name != "info/index.json")) return examine(source, member);
  const std::string_view text = source.read_up_to(0, most_metadata_bytes).text();
  PackageMetadata package = is_wheel_metadata ? parse_wheel_metadata(text) : parse_conda_index(text);
  const std::scoped_lock lock(mutex_);
  scan_.shipment.packages[member.owner] = std::move(package);
}

void Examiner::add_link(const Item& link, const std::string& target) {
  if (!options_.wants_shipment) return;
  const std::scoped_lock lock(mutex_);
  scan_.shipment.links[link.place] = (fs::path(link.place).parent_path() / target).lexically_normal();
}

}  // namespace glowplug::inspect
