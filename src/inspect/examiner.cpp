#include "inspect/examiner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <tuple>

#include "binary/limits.hpp"
#include "binary/stream_source.hpp"
#include "binary/tar.hpp"
#include "inspect/walk.hpp"

namespace glowplug::inspect {
namespace {

constexpr std::uint64_t most_metadata_bytes = 4 << 20;

bool ends_with_any(std::string_view path, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return path.ends_with(ending); });
}

// Names never decide what a file is, only whether it is worth a complaint when its content is of no known kind.
bool should_be_archive(const Item& item) {
  return item.is_named || ends_with_any(item.path, {".whl", ".conda", ".tar.bz2", ".tar.zst"});
}

bool should_be_binary(std::string_view path) {
  const std::string_view stem = path.substr(0, path.find_last_not_of(".0123456789") + 1);
  return stem.ends_with(".so") || ends_with_any(path, {".cubin", ".fatbin"});
}

void complain_of_unknown_kind(std::string_view start, const Item& item) {
  const auto is_text = [](unsigned char letter) {
    return std::isprint(letter) != 0 || std::isspace(letter) != 0 || letter > 0x7f;
  };
  const bool is_linker_script = !start.empty() && std::ranges::all_of(start, is_text);
  const bool is_other_elf = start.starts_with("\177ELF") && start.size() > 6;
  const bool should_be_readable = should_be_binary(item.path) && !is_linker_script && !is_other_elf;
  if (!should_be_archive(item) && !should_be_readable) return;
  if (start.empty()) throw Error("truncated: it is empty");
  if (is_other_elf) throw Error("it is a 32-bit or big-endian ELF file; only x86-64 and AArch64 are read");
  if (start.starts_with("!<thin>")) throw Error("it is a thin archive, which holds no code; name its objects instead");
  throw Error("corrupt, or not an ELF file, static archive, fat binary, PTX, wheel, conda package or tar file");
}

void enter_archive(const Item& archive) {
  if (archive.depth < limits::archive_depth) return;
  throw Error(fmt::format("archives are nested over the limit of {} deep", limits::archive_depth));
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
  // A .conda package is a zip file of two tar files, which users need not know.
  const std::string_view own_name = std::string_view(archive.path).substr(archive.path.rfind('/') + 1);
  const bool is_conda_part = archive.depth > 0 && own_name.ends_with(".tar.zst") &&
                             (own_name.starts_with("pkg-") || own_name.starts_with("info-"));
  const std::string& package = is_conda_part ? archive.owner : archive.path;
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
  return is_zip(start) || is_tar(start) || codec_of(start);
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
  const std::string_view start = source.read_up_to(0, recognition_bytes).text();
  const bool may_be_ptx = item.is_named || item.path.ends_with(".ptx");
  if (may_hold_gpu_code(start)) return examine_binary(source, item);
  if (is_tar(start)) return examine_tar(source, item);
  if (is_zip(start)) {
    for (const ZipMember& member : open_zip(source, item)) examine_zip_member(source, item, member);
    return;
  }
  if (codec_of(start) && examine_compressed_tar(source, item)) return;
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

void Examiner::examine_tar(Source& source, const Item& tar) {
  enter_archive(tar);
  for_each_tar_member(source, [&](const TarMember& member, Source& content) {
    count_member(tar, content.size());
    const Item item = member_of(tar, member.name, false);
    if (!member.link.empty()) return add_link(item, member.link);
    if (!is_source_file(member.name)) attempt(item, [&] { examine_member(content, item, member.name); });
  });
}

bool Examiner::examine_compressed_tar(Source& source, const Item& tar) {
  // Going back in one member means unpacking all before it again, so more is remembered than in a zip file.
  const Codec codec = *codec_of(source.read_up_to(0, 4).text());
  StreamSource stream([&] { return Decompressor::open(codec, source); }, {.look_back = 4 << 20});
  constexpr std::uint64_t header_size = 512;
  try {
    if (!stream.reaches(header_size)) return false;
  } catch (const Error&) {
    if (should_be_archive(tar)) throw;
    return false;
  }
  const std::string_view header = stream.read_up_to(0, header_size).text();
  if (!is_tar(header)) return header.find_first_not_of('\0') == std::string_view::npos && should_be_archive(tar);
  examine_tar(stream, tar);
  stream.verify_rest();
  return true;
}

void Examiner::examine_member(Source& source, const Item& member, const std::string& name) {
  const bool is_wheel_metadata = name.ends_with(".dist-info/METADATA") && std::ranges::count(name, '/') == 1;
  if (!options_.wants_shipment || (!is_wheel_metadata && name != "info/index.json")) return examine(source, member);
  const std::string_view text = source.read_up_to(0, most_metadata_bytes).text();
  Package package = is_wheel_metadata ? parse_wheel_metadata(text) : parse_conda_index(text);
  const std::scoped_lock lock(mutex_);
  scan_.shipment.packages[member.owner] = std::move(package);
}

void Examiner::add_link(const Item& link, const std::string& target) {
  if (!options_.wants_shipment) return;
  const std::scoped_lock lock(mutex_);
  scan_.shipment.links[link.place] = (fs::path(link.place).parent_path() / target).lexically_normal();
}

}  // namespace glowplug::inspect
