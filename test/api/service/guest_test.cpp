#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstring>
#include <locale>
#include <thread>

#include "backends/cpu/threading/thread_pool.h"
#include "base/error.h"
#include "test/api/service/app.h"
#include "test/api/service/networks.h"
#include "test/api/service/system.h"

// The library lives in someone else's process, whatever state that is in.
namespace kvant::core::testing {
namespace {

using Host = std::function<kvant_status(const std::function<kvant_status()>& call)>;

// Makes each call, with each of its mistakes, as it is and then through `host`.
void expect_same_through(const AppFiles& files, const Host& host) {
  const Host plain = [](const auto& call) { return call(); };
  for (const ApiCall& call : api_calls()) {
    for (std::int64_t mistake = 0, done = 0; done == 0; ++mistake) {
      const auto outcome = [&](const Host& through) {
        App app(files);
        app.mistake = mistake;
        const kvant_status status = through([&] { return call.make(app); });
        done = app.mistake >= 0 ? 1 : 0;
        return status == KVANT_OK ? app.state() : text(status, ": ", kvant_last_error());
      };
      ASSERT_EQ(outcome(host), outcome(plain)) << call.name << ", mistake " << mistake;
    }
  }
}

TEST(Guest, IgnoresATurkishLocale) {
  const AppFiles files;
  const std::string name = "tr_TR.ISO-8859-9";
  const std::string build = "localedef -i tr_TR -f ISO-8859-9 " + files.folder.path(name);
  if (std::system(build.c_str()) != 0) GTEST_SKIP() << "install the package locales";
  setenv("LOCPATH", files.folder.path().c_str(), 1);
  const std::locale turkish(name);
  expect_same_through(files, [&](const auto& call) {
    std::locale::global(turkish);  // sets C's too
    const kvant_status status = call();
    EXPECT_TRUE(*std::localeconv()->decimal_point == ',' && std::tolower('I') != 'i');
    std::locale::global(std::locale::classic());
    return status;
  });
  unsetenv("LOCPATH");
}

// As after -ffast-math, with traps where the processor has them.
void set_odd_float_mode(int rounding) {
  std::fenv_t mode;
  std::fegetenv(&mode);
#if defined(__x86_64__)
  mode.__mxcsr |= 0x8040;
#elif defined(__aarch64__)
  mode.__fpcr |= 1 << 24;
#elif defined(__arm__)
  mode.__cw |= 1 << 24;
#endif
  std::fesetenv(&mode);
  std::fesetround(rounding);
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_ALL_EXCEPT);
}

std::string float_mode_bytes() {
  femode_t mode{};
  fegetmode(&mode);
  return std::string(reinterpret_cast<const char*>(&mode), sizeof mode) +
         text(std::fetestexcept(FE_ALL_EXCEPT));
}

TEST(Guest, IgnoresAndKeepsTheFloatMode) {
  const AppFiles files;
  for (const int rounding : {FE_UPWARD, FE_TOWARDZERO}) {
    expect_same_through(files, [&](const auto& call) {
      set_odd_float_mode(rounding);
      const std::string before = float_mode_bytes();
      const kvant_status status = call();
      const std::string after = float_mode_bytes();
      std::fesetenv(FE_DFL_ENV);
      EXPECT_EQ(after, before);
      return status;
    });
  }
}

TEST(Guest, RepeatsInterruptedCallsAndLeavesNoFileToExec) {
  const AppFiles files;
  expect_same_through(files, [](const auto& call) {
    bool interrupts = false;
    const SystemCallHook hook([&](std::string_view name) {
      EXPECT_NE(name, "open, kept by exec");
      const bool can_wait = name == "open" || name == "read" || name == "write" || name == "fsync";
      return can_wait && (interrupts = !interrupts) ? EINTR : 0;
    });
    return call();
  });
}

TEST(Guest, FinishesACallInAThreadThatIsCancelled) {
  const AppFiles files;
  for (const ApiCall& call : api_calls()) {
    App app(files);
    kvant_status status = -1;
    std::thread([&] {
      pthread_cancel(pthread_self());
      const kvant_status result = call.make(app);
      kvant_runner_free(std::exchange(app.runner, nullptr));
      status = result;
      pthread_testcancel();
      status = -2;
    }).join();
    EXPECT_EQ(status, KVANT_OK) << call.name;
  }
}

TEST(Guest, WorkersTakeNoSignalsButFaultsAndHaveTheStandardFloatMode) {
  cpu::ThreadPool pool(2);
  set_odd_float_mode(FE_UPWARD);
  pool.start();
  std::fesetenv(FE_DFL_ENV);
  std::array<sigset_t, 2> masks{};
  std::array<std::optional<float>, 2> thirds;
  const volatile float subnormal = 4 * 0x1p-149F;
  while (!thirds[1]) {
    pool.run(2, [&](std::int64_t /*index*/, int thread) {
      pthread_sigmask(SIG_BLOCK, nullptr, &masks[thread]);
      thirds[thread] = subnormal / 3;
      usleep(1000);
    });
  }
  EXPECT_EQ(*thirds[1], 0x1p-149F);
  pthread_sigmask(SIG_BLOCK, nullptr, masks.data());
  EXPECT_EQ(sigismember(masks.data(), SIGTERM), 0);
  EXPECT_EQ(sigismember(&masks[1], SIGTERM), 1);
  EXPECT_EQ(sigismember(&masks[1], SIGSEGV), 0);
}

kvant_status quantize_with(App& app, void (*mischief)()) {
  struct Context {
    const kvant_tensor* sample;
    void (*mischief)();
  } context{app.sample, mischief};
  const kvant_quantize_options options{
      .struct_size = sizeof options,
      .read_sample = [](void* given, std::size_t /*index*/,
                        const kvant_tensor** inputs) -> kvant_status {
        static_cast<Context*>(given)->mischief();
        inputs[0] = static_cast<Context*>(given)->sample;
        return KVANT_OK;
      },
      .sample_count = 1,
      .context = &context};
  return kvant_model_quantize(app.float_model, &options, nullptr, &app.new_model);
}

TEST(Guest, SurvivesACallbackThatThrowsEndsItsThreadOrChangesTheFloatMode) {
  const AppFiles files;
  App app(files);
  EXPECT_EQ(quantize_with(app, [] { throw 7; }), KVANT_ERROR_INTERNAL);
  EXPECT_EQ(quantize_with(app, [] { throw std::logic_error("mine"); }), KVANT_ERROR_INTERNAL);
  EXPECT_STREQ(kvant_last_error(), "mine");
  std::thread([&] { quantize_with(app, [] { pthread_exit(nullptr); }); }).join();
  EXPECT_EQ(app.new_model, nullptr);

  App plain(files);
  ASSERT_EQ(quantize_with(plain, [] {}), KVANT_OK);
  ASSERT_EQ(quantize_with(app, [] { set_odd_float_mode(FE_UPWARD); }), KVANT_OK);
  std::fesetenv(FE_DFL_ENV);  // the x87 unit's part, which the library neither uses nor restores
  EXPECT_TRUE(app.state() == plain.state());
}

void resize_to_share(kvant_runner* runner, std::int64_t batch) {
  const std::int64_t dims[] = {batch, shared_side, shared_side, 8};
  const kvant_shape shape{4, dims};
  ASSERT_EQ(kvant_runner_resize(runner, &shape, 1), KVANT_OK);
}

TEST(Guest, RunnersWorkAndAreFreedInTheChildOfAFork) {
  const AppFiles files;
  App app(files);
  resize_to_share(app.runner, 1);
  resize_to_share(app.unused_runner, 1);
  app.state();
  const std::string expected = app.state();
  // With the workers still spinning, and with them asleep.
  for (const int pause : {0, 50'000}) {
    usleep(pause);
    EXPECT_EQ(in_child([&] {
                for (int run = 0; run < 3; ++run) EXPECT_TRUE(app.state() == expected);
                const std::int64_t threads = holdings().threads;
                resize_to_share(app.runner, 2);
                EXPECT_EQ(holdings().threads, threads + 1);
                EXPECT_EQ(kvant_runner_run(app.runner), KVANT_OK);
                kvant_runner_free(app.unused_runner);
                kvant_runner_free(app.runner);
              }),
              0);
  }
  EXPECT_TRUE(app.state() == expected);
}

// Made before the library's own static objects, so destroyed after them.
struct LastAtExit {
  const AppFiles* files = nullptr;

  ~LastAtExit() {
    if (files == nullptr) return;
    for (const ApiCall& call : api_calls()) {
      App app(*files);
      if (call.make(app) != KVANT_OK) _exit(1);
    }
    _exit(0);
  }
} last_at_exit;

TEST(Guest, WorksWhileTheHostExits) {
  const AppFiles files;
  for (const ApiCall& call : api_calls()) {
    App app(files);
    call.make(app);
  }
  EXPECT_EQ(in_child([&] {
              mallopt(M_PERTURB, 0x5a);
              last_at_exit.files = &files;
              std::exit(1);
            }),
            0);
}

TEST(Guest, StaysLoadedAfterDlclose) {
  const char* path = std::getenv("KVANT_TEST_LIBRARY");
  if (path == nullptr) GTEST_SKIP() << "it needs `meson test` and a shared library";
  void* library = dlopen(path, RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  dlclose(library);
  EXPECT_NE(dlopen(path, RTLD_NOW | RTLD_NOLOAD), nullptr);
}

}  // namespace
}  // namespace kvant::core::testing
