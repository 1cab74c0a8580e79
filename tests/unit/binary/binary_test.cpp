#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <zstd.h>

#include "binary/archive.hpp"
#include "binary/elf.hpp"
#include "binary/verdict.hpp"

namespace glowplug {
namespace {

// "sm_80 compute_80 lto_80"
Container container_of(std::string_view images, Placement placement = Placement::registered, Version isa = {8, 0}) {
  Container container{.placement = placement};
  for (const std::string& name : words(images)) {
    const ImageKind kind = name[0] == 's' ? ImageKind::cubin : name[0] == 'c' ? ImageKind::ptx : ImageKind::lto;
    container.images.push_back({.kind = kind, .arch = *parse_arch(split(name, '_')[1]), .version = isa, .size = 100});
  }
  return container;
}

GpuCode code_of(const Strings& containers, Version toolkit = {}) {
  GpuCode code{.toolkit = toolkit, .uses_runtime = true};
  for (const std::string& images : containers) code.containers.push_back(container_of(images));
  return code;
}

Judgement on(const GpuCode& code, int capability, const std::string& driver = "") {
  return judge(code, {capability, driver.empty() ? newest_driver_for(capability) : parse_driver(driver)});
}

TEST(Drivers, GiveTheirCudaAndIsa) {
  const auto describe = [](const char* text) {
    const Driver driver = parse_driver(text);
    return driver.cuda.text() + " " + driver.ptx_isa.text();
  };
  EXPECT_EQ(describe("390.46"), "9.1 6.1");
  EXPECT_EQ(describe("430.50"), "10.1 6.4");
  for (const char* text : {"535.104.05", " R535", "535.x", "12.2", "CUDA Version: 12.2", "nvidia-driver-535"}) {
    EXPECT_EQ(describe(text), "12.2 8.2") << text;
  }
  EXPECT_EQ(describe("560"), "12.6 8.5");
  EXPECT_TRUE(parse_driver("900").compiles({12, 0}));
  for (const char* text : {"", "latest", "53", "535,104", "12.44", "-535.-1"}) EXPECT_THROW(parse_driver(text), Error);
}

TEST(Drivers, NewerThanTheTableAreJudgedByTheNewestWithACaveat) {
  for (const Driver& driver :
       {parse_driver("13.9"), parse_driver("CUDA 14"), parse_driver("700"), driver_of_cuda({40, 0})}) {
    EXPECT_EQ(judge(code_of({"compute_80"}, {13, 9}), {90, driver}).verdict, Verdict::jit);
    EXPECT_PRED2(contains, driver.caveat(), "newer than glowplug knows");
  }
  EXPECT_EQ(driver_of_cuda({12, 10}).name, "575");
  EXPECT_EQ(parse_driver("13.0").caveat() + newest_driver_for(90).caveat(), "");
}

TEST(Drivers, RunNewerMinorVersionsFromCuda11On) {
  EXPECT_TRUE(parse_driver("525.60.13").runs({12, 8}));
  EXPECT_TRUE(parse_driver("450.80.02").runs({11, 8}));
  EXPECT_FALSE(parse_driver("450.51.05").runs({11, 8}));
  EXPECT_FALSE(parse_driver("520").runs({12, 0}));
  EXPECT_FALSE(parse_driver("418.39").runs({10, 2}));
}

TEST(Images, TheNewestCubinBeatsAnyPtx) {
  const Container container = container_of("compute_89 sm_80 sm_86 sm_90 compute_75");
  const auto chosen = [&](int gpu) { return choose_image(container, {gpu, newest_driver_for(gpu)}); };
  EXPECT_EQ(chosen(89), &container.images[2]);
  EXPECT_EQ(chosen(100), &container.images[0]);
  EXPECT_EQ(chosen(70), nullptr);
  EXPECT_TRUE(fits(ImageKind::ptx, {101, 'a'}, 110));
  EXPECT_FALSE(fits(ImageKind::cubin, {101}, 103));
  EXPECT_FALSE(fits(ImageKind::cubin, {87}, 89));
}

TEST(Verdicts, NameTheErrorAndTheDriverThatCuresIt) {
  const GpuCode code = code_of({"sm_70 compute_70"}, {12, 0});
  EXPECT_EQ(on(code, 70, "470").error, 35);
  EXPECT_EQ(on(code, 70, "470").least_driver, "525.60.13");
  EXPECT_EQ(on(code, 70, "590").error, 100);
  EXPECT_EQ(on(code, 120, "550").error, 100);
  EXPECT_EQ(on(code, 61).error, 209);
  EXPECT_EQ(on(code, 61).least_driver, "");
  EXPECT_EQ(on(code_of({"lto_80"}), 80).verdict, Verdict::fails);
}

TEST(Verdicts, ALibraryThatPicksByChipNeedsOnlyItsGeneralKernels) {
  const GpuCode code = code_of({"sm_75 sm_80 sm_90 sm_100", "sm_75", "sm_75", "sm_80 compute_80", "sm_80 sm_100"});
  EXPECT_EQ(on(code, 90).verdict, Verdict::native);
  EXPECT_FALSE(on(code, 90).missing_matters);
  EXPECT_EQ(on(code, 120).verdict, Verdict::fails);

  GpuCode eager = code;
  eager.containers[3] = container_of("sm_80 compute_80", Placement::registered, {7, 0});
  EXPECT_EQ(on(eager, 90).jit_containers, std::vector<std::size_t>{3});
}

TEST(Verdicts, PtxThatIsNeverAskedForMayBeTooNewForTheDriver) {
  GpuCode code = code_of({"sm_75 sm_80 sm_90 sm_100", "sm_100"});
  code.containers.push_back(container_of("sm_90 compute_90", Placement::registered, {9, 2}));
  EXPECT_EQ(on(code, 100, "580").verdict, Verdict::native);
  code.containers.erase(code.containers.begin() + 1);
  EXPECT_EQ(on(code, 100, "580").error, 222);
}

TEST(Verdicts, OrinRunsOtherAmpereCubinsFromCuda13Point2On) {
  const GpuCode code = code_of({"sm_80"}, {13, 0});
  EXPECT_EQ(on(code, 87, "13.2").verdict, Verdict::native);
  EXPECT_EQ(on(code, 87, "13.1").error, 209);
  EXPECT_EQ(on(code, 87, "13.1").least_driver, "595.45.04");
  EXPECT_EQ(on(code_of({"sm_87"}), 89).verdict, Verdict::fails);
}

TEST(Verdicts, ACatalogueOfPtxIsNoFaultOnAGpuThatItsToolkitKnew) {
  GpuCode code{.toolkit = {12, 8}};
  for (const char* images : {"sm_80", "sm_90", "compute_75"}) {
    code.containers.push_back(container_of(images, Placement::embedded));
  }
  EXPECT_EQ(on(code, 120).verdict, Verdict::native);
  EXPECT_EQ(on(code, 121).verdict, Verdict::jit);
}

TEST(Verdicts, DeviceLinkingIsRepeatedOnlyIfEveryPartHasPtx) {
  GpuCode code = code_of({"sm_80"});
  code.containers.push_back(container_of("sm_80 compute_80", Placement::relocatable));
  EXPECT_EQ(on(code, 90).verdict, Verdict::jit);
  code.containers.push_back(container_of("sm_80", Placement::relocatable));
  EXPECT_EQ(on(code, 90).error, 500);
}

TEST(StreamSource, ReadsLikeTheBytesThemselvesInAnyOrder) {
  std::string plain;
  for (int number = 0; plain.size() < 400'000; ++number) plain += std::to_string(number);
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
  EXPECT_TRUE(rc::check([&] {
    MemorySource input(packed);
    StreamSource stream(unpacking(input), {.size = plain.size(), .look_back = 1000});
    const auto any_extent = [&] {
      const std::uint64_t offset = *rc::gen::resize(100, rc::gen::inRange<std::uint64_t>(0, plain.size()));
      return Extent{offset, *rc::gen::inRange<std::uint64_t>(0, plain.size() - offset)};
    };
    for (int turn = 0; turn < 6; ++turn) {
      if (*rc::gen::arbitrary<bool>()) stream.keep(any_extent());
      const Extent extent = any_extent();
      const bool is_same =
          stream.read(extent, "it").text() == std::string_view(plain).substr(extent.offset, extent.size);
      RC_ASSERT(is_same);
    }
  }));
}

TEST(Elf, EveryDamagedByteOfTheTablesIsReadOrRefused) {
  std::string content = try_read_file("/bin/true").value_or("");
  MemorySource whole(content);
  const Linkage linkage = read_linkage(whole);
  EXPECT_EQ(linkage.needed, Strings{"libc.so.6"});
  EXPECT_TRUE(linkage.is_program);
  int refused = 0;
  for (const Extent extent : {Extent{0, 800}, read_elf_header(whole).section_table}) {
    for (std::uint64_t at = extent.offset; at < extent.end(); at += 3) {
      const char original = std::exchange(content[at], '\xff');
      try {
        read_gpu_code(whole);
        read_linkage(whole);
      } catch (const Error&) {
        ++refused;
      }
      content[at] = original;
    }
  }
  EXPECT_GT(refused, 10);
}

}  // namespace
}  // namespace glowplug
