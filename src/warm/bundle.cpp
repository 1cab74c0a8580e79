#include "warm/bundle.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zstd.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/message.hpp"

namespace glowplug::warm {
namespace {

constexpr std::string_view family = "glowplug cache ";
constexpr std::string_view heading = "glowplug cache 1\n";
constexpr std::uint64_t size_digits = 20;
constexpr std::uint64_t trailer_size = size_digits + 32;
constexpr std::uint64_t largest_table = 256 << 20;
constexpr std::uint64_t largest_entry = 1ULL << 31;

Error damaged(const std::string& evidence) {
  return Error(fmt::format("it is damaged: {}. Copy it or export it again", evidence));
}

}  // namespace

BundleWriter::BundleWriter(fs::path path, const GpuSetup& setup)
    : path_(std::move(path)),
      draft_(path_.native() + ".XXXXXX"),
      table_(Message().add("driver", setup.driver).add_all("gpu", setup.gpus).encode()) {
  if (fs::exists(path_) && !fs::is_regular_file(path_))
    throw Error(printable(path_.native()) + " is not an ordinary file");
  if (fs::exists(path_) && !fs::is_empty(path_) && first_bytes(path_, family.size()) != family)
    throw Error(printable(path_.native()) + " exists, and is not an exported cache. It was left as it is");
  file_.reset(::mkostemp(draft_.data(), O_CLOEXEC));
  if (!file_) throw errno_error("cannot write " + printable(path_.native()));
}

BundleWriter::~BundleWriter() {
  if (file_) ::unlink(draft_.c_str());
}

void BundleWriter::write(std::string_view bytes) {
  const bool is_first = ::lseek(file_.get(), 0, SEEK_CUR) == 0;
  if ((is_first && !write_all(file_.get(), heading)) || !write_all(file_.get(), bytes)) {
    throw errno_error("cannot write " + printable(path_.native()));
  }
}

void BundleWriter::add(const BundleEntry& entry, std::string_view content) {
  if (content.size() > largest_entry) throw Error(fmt::format("the {} {} is over 2 GiB", entry.kind, entry.name));
  std::string frame(ZSTD_compressBound(content.size()), '\0');
  const std::size_t size =
      ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0) throw Error(ZSTD_getErrorName(size));
  frame.resize(size);
  write(frame);
  Message row(entry.kind);
  row.add("name", entry.name)
      .add("needs", entry.needs)
      .add("build", entry.build)
      .add("size", content.size())
      .add("stored", size);
  table_ += row.add("digest", digest(frame)).encode();
}

void BundleWriter::finish() {
  write(fmt::format("{}{:0{}}{}", table_, table_.size(), size_digits, digest(table_)));
  if (::fsync(file_.get()) != 0 || ::rename(draft_.c_str(), path_.c_str()) != 0) {
    throw errno_error("cannot write " + printable(path_.native()));
  }
  file_.reset();
}

BundleReader::BundleReader(const fs::path& path) : source_(path) {
  const std::string_view start = source_.read_up_to(0, heading.size()).text();
  if (!start.starts_with(family)) throw Error("it was not written by `glowplug cache export`");
  if (start != heading) throw Error("it is of a format that this version does not know. Upgrade glowplug");
  read_table();
  for (const BundleEntry& entry : entries_) content_of(entry);
}

void BundleReader::read_table() {
  if (source_.size() < heading.size() + trailer_size) throw damaged("it is cut short");
  const std::uint64_t table_end = source_.size() - trailer_size;
  const std::string trailer(source_.read({table_end, trailer_size}, "the trailer").text());
  const auto size = static_cast<std::uint64_t>(parse_integer(trailer.substr(0, size_digits)).value_or(-1));
  if (size > std::min(largest_table, table_end - heading.size())) throw damaged("its end is missing or changed");
  const std::string_view text = source_.read({table_end - size, size}, "the table").text();
  if (digest(text) != trailer.substr(size_digits)) throw damaged("its table of contents has the wrong checksum");

  const Message table = Message::decode(text);
  setup_ = {table.text("driver"), table.all("gpu")};
  std::uint64_t offset = heading.size();
  for (const auto& [key, value] : table.entries()) {
    if (key == "kind") entries_.push_back({.kind = value});
    if (entries_.empty()) continue;
    BundleEntry& entry = entries_.back();
    if (key == "name") entry.name = value;
    if (key == "needs") entry.needs = value;
    if (key == "build") entry.build = value;
    if (key == "digest") entry.digest = value;
    if (key == "size") entry.size = parse_integer(value).value_or(-1);
    if (key == "stored") entry.stored = {offset, static_cast<std::uint64_t>(parse_integer(value).value_or(-1))};
    if (key == "stored") offset = entry.stored.end();
    if (entry.size > largest_entry || entry.stored.size > ZSTD_compressBound(largest_entry))
      throw damaged("an entry is over 2 GiB");
  }
  if (offset != table_end - size) throw damaged("its entries do not add up to its size");
}

std::string BundleReader::content_of(const BundleEntry& entry) {
  const std::string_view frame = source_.read(entry.stored, "an entry").text();
  const std::string what = printable(fmt::format("the {} {}", entry.kind, entry.name));
  if (digest(frame) != entry.digest) throw damaged(what + " has the wrong checksum");
  std::string content(entry.size, '\0');
  if (ZSTD_decompress(content.data(), content.size(), frame.data(), frame.size()) != content.size()) {
    throw damaged(what + " cannot be decompressed");
  }
  return content;
}

}  // namespace glowplug::warm
