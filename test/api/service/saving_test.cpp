#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "serialization/open_file.h"
#include "test/api/service/app.h"
#include "test/api/service/system.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

using Names = std::vector<std::string>;
constexpr uid_t nobody = 65534;

class Saving : public ::testing::Test {
 protected:
  void save() const { folder_.write("model", later_); }
  struct stat facts_of(const std::string& name) const {
    struct stat facts = {};
    EXPECT_EQ(lstat(folder_.path(name).c_str(), &facts), 0) << name;
    return facts;
  }
  void expect_only(const std::string& content) const {
    EXPECT_EQ(folder_.names(), Names{"model"});
    EXPECT_TRUE(folder_.read("model") == content);
  }

  ScratchFolder folder_;
  std::string later_ = std::string(2500, 'x');
  std::string path_ = folder_.write("model", "earlier");
};

TEST_F(Saving, SyncsTheFileBeforeItsRenameAndTheFolderAfter) {
  std::string calls;
  const SystemCallHook hook([&](std::string_view call) {
    calls += text(call, " ");
    return 0;
  });
  save();
  EXPECT_EQ(calls, "open flock write write write fchmod fsync rename open fsync ");
}

TEST_F(Saving, KilledAtAnyCallLeavesAWholeFileAndAtMostOneDraft) {
  for (int step = 0;; ++step) {
    const int status = in_child([&] {
      const SystemCallHook hook(
          [left = step](std::string_view) mutable { return left-- == 0 ? raise(SIGKILL) : 0; });
      save();
    });
    if (status == 0) break;
    ASSERT_EQ(status, SIGKILL);
    ASSERT_TRUE(folder_.read("model") == "earlier" || folder_.read("model") == later_);
    ASSERT_LE(folder_.names().size(), 2U);
  }
  expect_only(later_);
}

TEST_F(Saving, AnyFailedCallLeavesAWholeFileAndNoLitter) {
  for (int step = 0, left = -1; left < 0; ++step) {
    folder_.write("model", "earlier");
    left = step;
    bool saved = true;
    try {
      const SystemCallHook hook([&](std::string_view) { return left-- == 0 ? ENOSPC : 0; });
      save();
    } catch (const Error& error) {
      saved = false;
      EXPECT_TRUE(std::string_view(error.what()).ends_with("No space left on device"));
    }
    expect_only(saved ? later_ : "earlier");
  }
}

TEST_F(Saving, AnotherSaveAtAnyCallSpoilsNeither) {
  for (int step = 0, left = -1; left < 0; ++step) {
    left = step;
    {
      const SystemCallHook hook([&](std::string_view) {
        if (left-- == 0) folder_.write("other", "other");
        return 0;
      });
      save();
    }
    if (left < 0) {
      EXPECT_EQ(folder_.read("other"), "other");
      unlink(folder_.path("other").c_str());
    }
    expect_only(later_);
  }
}

TEST_F(Saving, PastTheFileSizeLimitIsAnErrorAndNoSignal) {
  EXPECT_EQ(in_child([&] {
              rlimit usual{};
              getrlimit(RLIMIT_FSIZE, &usual);
              const rlimit small{100, usual.rlim_max};
              setrlimit(RLIMIT_FSIZE, &small);
              const auto outcome = fails_with([&] { save(); }, "File too large");
              setrlimit(RLIMIT_FSIZE, &usual);
              EXPECT_TRUE(outcome);
              sigset_t mask;
              pthread_sigmask(SIG_BLOCK, nullptr, &mask);
              EXPECT_EQ(sigismember(&mask, SIGXFSZ), 0);
            }),
            0);
  expect_only("earlier");
}

TEST_F(Saving, InAReadOnlyFolderIsAnError) {
  chmod(path_.c_str(), 0666);
  chmod(folder_.path().c_str(), 0555);
  EXPECT_EQ(
      in_child([&] {
        if (geteuid() == 0 && setuid(nobody) != 0) return;  // a container with only root
        EXPECT_TRUE(fails_with([&] { save(); }, "model: cannot create it: Permission denied"));
      }),
      0);
  chmod(folder_.path().c_str(), 0700);
  expect_only("earlier");
}

TEST_F(Saving, KeepsTheOwnerAndPermissionsAndShowsNobodyTheDraft) {
  const bool is_given_away = chown(path_.c_str(), nobody, nobody) == 0;
  chmod(path_.c_str(), 0640);
  const SystemCallHook hook([&](std::string_view call) {
    return call == "write" && (facts_of(".kvant-draft-0").st_mode & 077) != 0 ? EPERM : 0;
  });
  save();
  EXPECT_EQ(facts_of("model").st_mode & 0777, 0640U);
  EXPECT_EQ(facts_of("model").st_uid, is_given_away ? nobody : geteuid());
}

TEST_F(Saving, RefusesAReadOnlyFileEvenToRoot) {
  ASSERT_EQ(symlink("model", folder_.path("link").c_str()), 0);
  for (const mode_t mode : {0444, 0464, 0400}) {
    chmod(path_.c_str(), mode);
    EXPECT_TRUE(fails_with([&] { save(); }, "model: it is read-only"));
    EXPECT_TRUE(fails_with([&] { folder_.write("link", ""); }, "link: it is read-only"));
  }
  unlink(folder_.path("link").c_str());
  expect_only("earlier");
}

TEST_F(Saving, RefusesAnothersFileInOnesOwnFolder) {
  if (chown(folder_.path().c_str(), nobody, nobody) != 0) GTEST_SKIP() << "it needs root";
  chmod(path_.c_str(), 0644);
  EXPECT_EQ(in_child([&] {
              ASSERT_EQ(setuid(nobody), 0);
              EXPECT_TRUE(fails_with([&] { save(); }, "it is read-only"));
            }),
            0);
  expect_only("earlier");
}

constexpr const char* access_acl = "system.posix_acl_access";

// The owner and `nobody` may read and write, the owning group has `group`, and others nothing.
std::string acl_with(std::uint32_t group) {
  constexpr std::uint32_t no_id = ~0U;
  const std::uint32_t words[] = {2,     1 | 6 << 16,  no_id, 2 | 6 << 16, nobody, 4 | group << 16,
                                 no_id, 16 | 6 << 16, no_id, 32,          no_id};
  return {reinterpret_cast<const char*>(words), sizeof words};
}

bool set_acl(const std::string& path, const char* kind, const std::string& acl) {
  return setxattr(path.c_str(), kind, acl.data(), acl.size(), 0) == 0;
}

std::string acl_of(const std::string& path) {
  std::string acl(256, '\0');
  acl.resize(std::max<ssize_t>(getxattr(path.c_str(), access_acl, acl.data(), acl.size()), 0));
  return acl;
}

TEST_F(Saving, KeepsTheAcl) {
  if (!set_acl(path_, access_acl, acl_with(0))) GTEST_SKIP() << "the file system has no ACLs";
  save();
  EXPECT_EQ(acl_of(path_), acl_with(0));
  EXPECT_EQ(facts_of("model").st_mode & 0777, 0660U);
}

TEST_F(Saving, GivesTheFoldersDefaultAclOnlyToANewFile) {
  if (!set_acl(folder_.path(), "system.posix_acl_default", acl_with(0))) {
    GTEST_SKIP() << "the file system has no ACLs";
  }
  save();
  EXPECT_EQ(acl_of(path_), "");
  EXPECT_EQ(acl_of(folder_.write("new", "")), acl_with(0));
}

TEST_F(Saving, GivesAnotherGroupNoMoreThanEveryoneHad) {
  const std::string shared = folder_.write("shared", "earlier");
  if (chown(folder_.path().c_str(), nobody, nobody) != 0 || chown(path_.c_str(), nobody, 0) != 0 ||
      !set_acl(shared, access_acl, acl_with(6))) {
    GTEST_SKIP() << "it needs root and ACLs";
  }
  chmod(path_.c_str(), 0664);
  EXPECT_EQ(in_child([&] {
              ASSERT_TRUE(setgroups(0, nullptr) == 0 && setgid(nobody) == 0 && setuid(nobody) == 0);
              save();
              folder_.write("shared", "later");
            }),
            0);
  EXPECT_EQ(facts_of("model").st_mode & 0777, 0644U);
  EXPECT_EQ(acl_of(shared), acl_with(0));
}

TEST(SavingByTheApi, RefusesNamesOfOtherFormats) {
  const AppFiles files;
  const ScratchFolder folder;
  kvant_model* model = nullptr;
  ASSERT_EQ(kvant_model_load(files.model.c_str(), nullptr, &model), KVANT_OK);
  ASSERT_EQ(symlink("b.onnx", folder.path("link.kvant").c_str()), 0);
  for (const char* name : {"a.onnx", "a.TFLite", "a.kvant.gguf", "a.ini", "a.npy", "link.kvant"}) {
    const std::string path = folder.path(name);
    EXPECT_EQ(kvant_model_save(model, path.c_str()), KVANT_ERROR_INVALID_ARGUMENT) << name;
    EXPECT_EQ(kvant_tensors_save(path.c_str(), nullptr, nullptr, 0), KVANT_ERROR_INVALID_ARGUMENT);
  }
  EXPECT_EQ(folder.names(), Names{"link.kvant"});
  for (const char* name : {"a.onnx.kvant", "a.safetensors", "a.bin", "onnx"}) {
    EXPECT_EQ(kvant_model_save(model, folder.path(name).c_str()), KVANT_OK) << name;
  }
  kvant_model_free(model);
}

TEST_F(Saving, FollowsLinksEvenToAFileThatIsYetToBe) {
  for (const auto& [link, target] : {std::pair{"a", "b"}, {"b", "new"}, {"loop", "loop"}}) {
    ASSERT_EQ(symlink(target, folder_.path(link).c_str()), 0);
  }
  for (const char* content : {"first", "second"}) {
    folder_.write("a", content);
    EXPECT_EQ(folder_.read("new"), content);
  }
  EXPECT_TRUE(fails_with([&] { folder_.write("loop", ""); }, "symbolic links"));
  for (const char* link : {"a", "b", "loop"}) EXPECT_TRUE(S_ISLNK(facts_of(link).st_mode));

  const OpenFile nameless(memfd_create("test", MFD_CLOEXEC));
  const std::string path = text("/proc/self/fd/", nameless.number());
  write_file(path, {bytes_in("abc")});
  EXPECT_EQ(as_text(read_file(path).span()), "abc");
}

TEST_F(Saving, NeverReplacesAFolderOrAPipe) {
  EXPECT_TRUE(fails_with([&] { folder_.write("", ""); }, "Is a directory"));
  ASSERT_EQ(mkfifo(folder_.path("pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails_with([&] { folder_.write("pipe", "abc"); }, "a pipe that nobody reads"));
  auto reader = std::make_unique<OpenFile>(folder_.path("pipe"), O_RDONLY);
  folder_.write("pipe", "abc");
  std::array<std::byte, 9> received{};
  EXPECT_EQ(reader->fill(received.data(), received.size()), 3U);

  const SystemCallHook hook([&](std::string_view call) {
    if (call == "write") reader.reset();
    return 0;
  });
  EXPECT_TRUE(fails_with([&] { folder_.write("pipe", "abc"); }, "Broken pipe"));
  EXPECT_TRUE(S_ISFIFO(facts_of("pipe").st_mode));
}

TEST(Replacing, ALoadedModelsFileChangesNothing) {
  const AppFiles files;
  const std::string expected = App(files).state();
  App app(files);
  std::ofstream(files.model) << "cut and overwritten";
  files.folder.write("float_model", "renamed over");
  EXPECT_TRUE(app.state() == expected);
}

TEST(Replacing, AFileWhileItIsReadGivesTheOldOneOrAnError) {
  const ScratchFolder folder;
  const std::string old(2500, 'o');
  const auto read_while = [&](const std::function<void(const std::string&)>& replace) {
    const std::string path = folder.write("model", old);
    const timespec long_ago[2] = {};  // the clock of files may tick slowly
    utimensat(AT_FDCWD, path.c_str(), long_ago, 0);
    const SystemCallHook hook([&, reads = 0](std::string_view call) mutable {
      if (call == "read" && ++reads == 2) replace(path);
      return 0;
    });
    return folder.read("model");
  };
  EXPECT_EQ(read_while([](const std::string& path) { write_file(path, {}); }), old);
  for (const std::size_t size : {0, 2500, 4000}) {
    const auto overwrite = [&](const std::string& path) {
      std::ofstream(path) << std::string(size, 'n');
    };
    EXPECT_TRUE(fails_with([&] { read_while(overwrite); }, "changed while it was being read"));
  }
}

}  // namespace
}  // namespace kvant::core::testing
