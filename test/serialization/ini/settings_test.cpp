#include "runtime/settings.h"

#include <unistd.h>

#include <cstdlib>

#include "runtime/backend_list.h"
#include "serialization/files.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

class SettingsSources : public ::testing::Test {
 protected:
  void SetUp() override {
    TearDown();
    write("");
    setenv("KVANT_CONFIG", path_.c_str(), 1);
  }
  void TearDown() override {
    for (const char* name : {"CONFIG", "BACKEND", "ISA", "THREADS", "BLAS", "SEED"}) {
      unsetenv(text("KVANT_", name).c_str());
    }
    unlink(path_.c_str());
  }

  void write(std::string_view content) const { write_file(path_, {bytes_in(content)}); }
  static std::string completed(const Settings& given = {}) {
    std::string shown;
    use_settings(given, [&](const Settings& all) {
      shown = text(all.backend, "/", all.isa, "/", all.threads, "/", all.use_blas.value_or(true));
    });
    return shown;
  }
  static ::testing::AssertionResult refused(std::string_view words) {
    return fails_with([] { choose_backends({}, {}, std::make_shared<WeightCache>()); }, words);
  }

 private:
  std::string path_ = text(::testing::TempDir(), "kvant-settings-", getpid(), ".ini");
};

TEST_F(SettingsSources, TheCallBeatsTheEnvironmentWhichBeatsTheFile) {
  EXPECT_EQ(completed(), "//0/1");
  write("\xef\xbb\xbf[Kvant]\r\nBackend = \"CPU\"\r\nisa = avx2 # old\r\nthreads=3\r\nblas=Off");
  EXPECT_EQ(completed(), "cpu/avx2/3/0");
  EXPECT_EQ(completed({.isa = "auto"}), "cpu//3/0");
  setenv("KVANT_THREADS", "2", 1);
  setenv("KVANT_ISA", "auto", 1);
  setenv("KVANT_BLAS", "1", 1);
  setenv("KVANT_BACKEND", "", 1);
  EXPECT_EQ(completed(), "cpu//2/1");
  EXPECT_EQ(completed({"auto", "portable", 5, false}), "auto/portable/5/0");
}

TEST_F(SettingsSources, BlasIsAutomaticUnlessItIsOnOrOff) {
  const auto blas = [] {
    std::optional<bool> chosen;
    use_settings({}, [&](const Settings& all) { chosen = all.use_blas; });
    return chosen;
  };
  write("blas = auto");
  EXPECT_EQ(blas(), std::nullopt);
  write("blas = on");
  EXPECT_EQ(blas(), true);
  setenv("KVANT_BLAS", "Auto", 1);
  EXPECT_EQ(blas(), std::nullopt);
  setenv("KVANT_BLAS", "maybe", 1);
  EXPECT_TRUE(refused("KVANT_BLAS: expected auto, on or off: 'maybe'"));
}

TEST_F(SettingsSources, ASeedHas64Bits) {
  const auto seed = [](std::uint64_t given) {
    use_settings({.seed = given}, [&](const Settings& all) { given = all.seed; });
    return given;
  };
  EXPECT_EQ(seed(0), 0U);
  write("seed = 18446744073709551615");
  EXPECT_EQ(seed(0), UINT64_MAX);
  EXPECT_EQ(seed(3), 3U);
  for (const char* word : {"-1", "18446744073709551616", "1x"}) {
    setenv("KVANT_SEED", word, 1);
    EXPECT_TRUE(refused(text("KVANT_SEED: '", word, "' is not a whole number")));
  }
}

TEST_F(SettingsSources, BadValuesNameTheirSource) {
  write("[kvant]\nthreads = many");
  EXPECT_TRUE(refused(".ini, line 2: 'many' is not a whole number"));
  write("treads = 2");
  EXPECT_TRUE(refused(".ini: line 1: unknown key 'treads'; the nearest is 'threads'"));
  write("[kvent]");
  EXPECT_TRUE(refused("unknown section 'kvent'"));
  write("\nbackend = tpu");
  EXPECT_TRUE(refused("backend is 'tpu' by "));
  EXPECT_TRUE(refused(".ini, line 2)"));
  setenv("KVANT_BACKEND", "npu", 1);
  EXPECT_TRUE(refused("(backend is 'npu' by KVANT_BACKEND)"));
  setenv("KVANT_THREADS", "-1", 1);
  EXPECT_TRUE(refused("KVANT_THREADS: '-1' is not a whole number"));
  setenv("KVANT_CONFIG", "no-such-kvant.ini", 1);
  EXPECT_TRUE(refused("KVANT_CONFIG: no-such-kvant.ini"));
}

}  // namespace
}  // namespace kvant::core::testing
