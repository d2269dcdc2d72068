#include "serialization/saving.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>

#include "base/error.h"
#include "serialization/ini/words.h"
#include "serialization/permissions.h"

namespace kvant::core {
namespace {

using WriteContent = std::function<void(const OpenFile&)>;

// Not .safetensors, which a .kvant file is; nor .bin, which promises nothing.
constexpr std::string_view foreign_endings[] = {
    ".onnx",      ".onnx_data",  ".ort",  ".tflite", ".lite",  ".tfl", ".litert",
    ".litertlm",  ".task",       ".ini",  ".pb",     ".pbtxt", ".h5",  ".hdf5",
    ".keras",     ".ckpt",       ".pt",   ".pth",    ".pt2",   ".pte", ".ptl",
    ".pkl",       ".gguf",       ".ggml", ".engine", ".plan",  ".trt", ".mlmodel",
    ".mlpackage", ".caffemodel", ".mnn",  ".rknn",   ".npy",   ".npz", ".jpg",
    ".jpeg",      ".png",        ".bmp"};

// A file is written as a draft in its folder, and then renamed. Drafts have a few known names, so
// that a later save finds what a killed one left. Only the holder of a draft's lock may rename or
// remove it, and a lock ends with its process.

std::string draft_path(const std::string& folder, int number) {
  return text(folder, "/.kvant-draft-", number);
}

bool still_names(const std::string& path, const OpenFile& file) {
  struct stat named = {};
  struct stat held = {};
  return lstat(path.c_str(), &named) == 0 && fstat(file.number(), &held) == 0 &&
         is_same_file(named, held);
}

bool try_to_lock(const OpenFile& file) { return flock(file.number(), LOCK_EX | LOCK_NB) == 0; }

void remove_abandoned_drafts(const std::string& folder) {
  constexpr int always_checked = 8;
  for (int number = 0;; ++number) {
    const std::string path = draft_path(folder, number);
    if (struct stat facts = {}; lstat(path.c_str(), &facts) != 0) {
      if (number >= always_checked) return;
      continue;
    }
    // NFS locks only what is open for writing.
    const OpenFile draft(path, O_NOFOLLOW | (access(path.c_str(), W_OK) == 0 ? O_RDWR : O_RDONLY));
    if (draft.is_open() && try_to_lock(draft) && still_names(path, draft)) unlink(path.c_str());
  }
}

// Returns false if another save has this draft.
bool replace_through(const std::string& draft, const std::string& path, const struct stat* earlier,
                     const WriteContent& write) {
  const OpenFile file(draft, O_WRONLY | O_CREAT | O_EXCL, earlier != nullptr ? 0600 : 0666);
  if (!file.is_open() && errno == EEXIST) return false;
  if (!file.is_open()) fail_from_errno("create it");
  // Until it is locked, it looks abandoned. Where there are no locks, nobody removes it.
  if (try_to_lock(file) ? !still_names(draft, file) : errno == EWOULDBLOCK) return false;
  try {
    write(file);
    if (earlier != nullptr) copy_permissions(path, *earlier, file);
    if (!file.sync()) fail_from_errno("write it");
    // Machines that share a folder may not share its locks.
    if (!still_names(draft, file)) fail(Fault::io, "its draft was removed while it was written");
    if (std::rename(draft.c_str(), path.c_str()) != 0) fail_from_errno("create it");
  } catch (...) {
    if (still_names(draft, file)) unlink(draft.c_str());
    throw;
  }
  return true;
}

struct LinkEnd {
  std::string path;
  bool is_descriptor = false;  // reached through /proc, as from /dev/stdout or /dev/fd/N
};

// Where a chain of symbolic links ends, even if there is no file yet.
LinkEnd follow_links(const std::string& path) {
  constexpr int most_links = 40;  // as in Linux
  LinkEnd end{path};
  char target[PATH_MAX];
  for (int link = 0; link < most_links; ++link) {
    const ssize_t size = readlink(end.path.c_str(), target, sizeof target - 1);
    if (size <= 0) break;
    target[size] = '\0';
    const std::string folder = folder_of(end.path);
    struct statfs system = {};
    end.is_descriptor = statfs(folder.c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    end.path = target[0] == '/' ? text(target) : text(folder, "/", target);
  }
  return end;
}

struct SaveTarget {
  enum class Way : std::uint8_t { create, replace, in_place, standard_output };

  Way way = Way::create;
  std::string path;  // after its links
  struct stat earlier = {};
};

SaveTarget target_of(const std::string& given_path) {
  SaveTarget target;
  const bool exists = stat(given_path.c_str(), &target.earlier) == 0;
  if (!exists && errno != ENOENT) fail_from_errno("create it");
  const LinkEnd end = follow_links(given_path);
  target.path = end.path;
  if (!exists) return target;

  const mode_t mode = target.earlier.st_mode;
  if (S_ISDIR(mode)) {
    errno = EISDIR;
    fail_from_errno("write it");
  }
  // Whoever opened standard output chose where in the file to write, and may read it back.
  if (struct stat output = {}; end.is_descriptor && (S_ISREG(mode) || S_ISSOCK(mode)) &&
                               fstat(STDOUT_FILENO, &output) == 0 &&
                               is_same_file(output, target.earlier)) {
    target.way = SaveTarget::Way::standard_output;
    return target;
  }
  if (S_ISREG(mode)) refuse_read_only(given_path, target.earlier);
  // Renaming would replace a device or pipe itself. A file behind /proc/self/fd may have no name.
  const bool has_name = !end.is_descriptor || access(end.path.c_str(), F_OK) == 0;
  target.way = S_ISREG(mode) && has_name ? SaveTarget::Way::replace : SaveTarget::Way::in_place;
  return target;
}

void replace_whole(const std::string& given_path, const WriteContent& write) {
  const SaveTarget target = target_of(given_path);
  if (target.way == SaveTarget::Way::standard_output) {
    const OpenFile stream(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    if (!stream.is_open()) fail_from_errno("write it");
    return write(stream);
  }
  if (target.way == SaveTarget::Way::in_place) {
    const OpenFile stream(given_path, O_WRONLY | O_TRUNC);
    if (!stream.is_open()) {
      fail_from_errno(errno == ENXIO && S_ISFIFO(target.earlier.st_mode)
                          ? "write to a pipe that nobody reads"
                          : "write it");
    }
    return write(stream);
  }
  const std::string folder = folder_of(target.path);
  remove_abandoned_drafts(folder);
  const struct stat* earlier = target.way == SaveTarget::Way::replace ? &target.earlier : nullptr;
  int number = 0;
  while (!replace_through(draft_path(folder, number), target.path, earlier, write)) ++number;
  // The new file is in place, so a failure here cannot be reported as one that changed nothing.
  const OpenFile listing(folder, O_RDONLY | O_DIRECTORY);
  if (listing.is_open()) listing.sync();
}

}  // namespace

void write_file_with(const std::string& path, const WriteContent& write) {
  require(!path.empty(), "the file name is empty");
  within([&] { replace_whole(path, write); }, printable(path));
}

void write_file(const std::string& path, const ByteSpans& pieces) {
  write_file_with(path, [&](const OpenFile& file) { file.append(pieces); });
}

void check_writable(const std::string& path) {
  require(!path.empty(), "the file name is empty");
  within(
      [&] {
        const SaveTarget target = target_of(path);
        const bool needs_draft =
            target.way == SaveTarget::Way::create || target.way == SaveTarget::Way::replace;
        if (needs_draft && access(folder_of(target.path).c_str(), W_OK | X_OK) != 0) {
          fail_from_errno("create it");
        }
      },
      printable(path));
}

bool names_foreign_format(std::string_view path) {
  const std::string name = ini::lowercase(path);
  return std::any_of(std::begin(foreign_endings), std::end(foreign_endings),
                     [&](std::string_view ending) { return name.ends_with(ending); });
}

void refuse_foreign_name(const std::string& path) {
  for (const std::string& name : {path, follow_links(path).path}) {
    if (!names_foreign_format(name)) continue;
    fail(Fault::invalid_argument, printable(path), name == path ? "" : ", a link to ",
         name == path ? "" : printable(name), ": the file would not be in the format that ",
         name.substr(name.rfind('.')),
         " stands for; give it another name, such as NAME.kvant for Kvant's own format");
  }
}

}  // namespace kvant::core
