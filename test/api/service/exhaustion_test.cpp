#include <sys/resource.h>

#include <filesystem>

#include "test/api/service/app.h"
#include "test/api/service/networks.h"
#include "test/api/service/system.h"

namespace kvant::core::testing {
namespace {

// GCC 11 leaks the first members of an aggregate when a later one's initializer throws.
#if defined(__clang__) || __GNUC__ >= 12
constexpr bool compiler_leaks = false;
#else
constexpr bool compiler_leaks = true;
#endif

// Every other shortage lasts, so that cleaning up is tried without memory too.
template <class Call>
kvant_status with_shortage(std::int64_t first, const Call& call) {
  const MemoryShortage shortage(first, first % 2 == 0);
  return call();
}

void fail_each_allocation(const ApiCall& call, const AppFiles& files,
                          const std::string& untouched) {
  std::optional<App> app(files);
  ASSERT_EQ(call.make(*app), KVANT_OK);
  const std::string expected = app->state();
  app.reset();
  const std::int64_t blocks = held_blocks();
  // A runner keeps what a failed call had packed, and would not allocate that again.
  const bool starts_afresh = std::string_view(call.name).starts_with("kvant_runner");
  for (std::int64_t first = 0;; ++first) {
    if (!app || starts_afresh) app.emplace(files);
    const kvant_status status = with_shortage(first, [&] { return call.make(*app); });
    if (!MemoryShortage::was_felt()) break;
    ASSERT_EQ(status, KVANT_ERROR_OUT_OF_MEMORY) << first << ": " << kvant_last_error();
    ASSERT_TRUE(app->state() == untouched) << first;
    if (starts_afresh) {
      ASSERT_TRUE(call.make(*app) == KVANT_OK && app->state() == expected) << first;
    }
  }
  EXPECT_TRUE(app->state() == expected);
  app.reset();
  EXPECT_TRUE(compiler_leaks || held_blocks() == blocks) << held_blocks() - blocks;
}

TEST(Exhaustion, EachFailedAllocationIsAStatusThatChangesNothing) {
  const AppFiles files;
  const std::string untouched = App(files).state();
  const std::int64_t descriptors = holdings().descriptors;
  for (const ApiCall& call : api_calls()) {
    SCOPED_TRACE(call.name);
    fail_each_allocation(call, files, untouched);
  }
  EXPECT_EQ(holdings().descriptors, descriptors);
}

TEST(Exhaustion, EntriesTakeTurnsWithNoMemoryLeft) {
  const AppFiles files;
  const App app(files);
  const auto run_both = [&] {
    kvant_status status = KVANT_OK;
    for (const char* name : {"scale\xff", "add"}) {
      kvant_runner* entry = nullptr;
      status |= kvant_runner_entry(app.entries_runner, name, &entry);
      status |= kvant_runner_run(entry);
    }
    return status;
  };
  ASSERT_EQ(run_both(), KVANT_OK);
  EXPECT_EQ(with_shortage(0, run_both), KVANT_OK);
  EXPECT_FALSE(MemoryShortage::was_felt());
}

// Between them, the fixtures of the file format have every layer.
TEST(Exhaustion, EachFailedAllocationOfEveryLayerIsAStatusThatLeaksNothing) {
  const kvant_settings settings{sizeof settings, "cpu", nullptr, 1, KVANT_OFF};
  for (const auto& file : std::filesystem::directory_iterator(
           KVANT_SOURCE_FOLDER "/test/serialization/format/fixtures/version_2")) {
    if (file.path().extension() != ".runs") continue;
    const std::string path = std::filesystem::path(file).replace_extension(".kvant");
    const auto prepare = [&](std::int64_t first_failure) {
      const auto until_it_works = [&](const auto& call) {
        std::int64_t first = first_failure;
        while (with_shortage(first, call) == KVANT_ERROR_OUT_OF_MEMORY) ++first;
        EXPECT_FALSE(MemoryShortage::was_felt()) << path << ": " << kvant_last_error();
      };
      kvant_model* model = nullptr;
      kvant_runner* runner = nullptr;
      until_it_works([&] { return kvant_model_load(path.c_str(), nullptr, &model); });
      until_it_works([&] { return kvant_runner_create(model, &settings, &runner); });
      EXPECT_NE(runner, nullptr) << path;
      kvant_runner_free(runner);
      kvant_model_free(model);
    };
    prepare(INT64_MAX);
    const std::int64_t blocks = held_blocks();
    prepare(0);
    EXPECT_TRUE(compiler_leaks || held_blocks() == blocks) << path;
  }
}

TEST(Exhaustion, RunningNeedsNoMemory) {
  const AppFiles files;
  const App app(files);
  const std::int64_t dims[] = {1, shared_side, shared_side, 8};
  const kvant_shape shape{4, dims};
  ASSERT_EQ(kvant_runner_resize(app.runner, &shape, 1), KVANT_OK);
  const MemoryShortage none(0, true);
  EXPECT_EQ(kvant_runner_run(app.runner), KVANT_OK);
}

TEST(Exhaustion, EachFailedThreadStartIsAStatusThatChangesNothing) {
  const AppFiles files;
  const std::int64_t dims[] = {1, shared_side, shared_side, 8};
  const kvant_shape shape{4, dims};
  const kvant_settings settings{sizeof settings, "cpu", nullptr, 4};
  const auto start = [&](int threads_left) {
    App app(files);
    EXPECT_EQ(kvant_runner_create(app.model, &settings, &app.new_runner), KVANT_OK);
    app.state();
    const std::string before = app.state();
    if (threads_left >= 0) {
      const SystemCallHook hook([&](std::string_view call) {
        return call == "pthread_create" && threads_left-- <= 0 ? EAGAIN : 0;
      });
      EXPECT_EQ(kvant_runner_resize(app.new_runner, &shape, 1), KVANT_ERROR_LIMIT);
    }
    EXPECT_TRUE(app.state() == before);
    EXPECT_EQ(kvant_runner_resize(app.new_runner, &shape, 1), KVANT_OK);
    return app.state();
  };
  const std::string expected = start(-1);
  const Holdings before = holdings();
  for (int threads_left = 0; threads_left < 3; ++threads_left) {
    EXPECT_TRUE(start(threads_left) == expected);
  }
  EXPECT_TRUE(holds_no_more_than(before));
}

TEST(Exhaustion, NoFileDescriptorsOrNoFileSizeIsAStatus) {
  const AppFiles files;
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE}) {
    EXPECT_EQ(in_child([&] {
                rlimit usual{};
                getrlimit(resource, &usual);
                const rlimit none{0, usual.rlim_max};
                for (const ApiCall& call : api_calls()) {
                  App app(files);
                  setrlimit(resource, &none);
                  const kvant_status status = call.make(app);
                  setrlimit(resource, &usual);
                  EXPECT_TRUE(status == KVANT_OK || status == KVANT_ERROR_IO) << call.name;
                }
              }),
              0);
  }
}

}  // namespace
}  // namespace kvant::core::testing
