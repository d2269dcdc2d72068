#include "serialization/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "serialization/open_file.h"
#include "tensor/error.h"
#include "tensor/limits.h"

namespace kvant::core {
namespace {

Bytes read_pipe(const OpenFile& pipe) {
  Bytes bytes = Bytes::allocate(std::int64_t{1} << 16);
  std::size_t size = 0;
  while ((size += pipe.fill(bytes.data() + size, bytes.size() - size)) == bytes.size()) {
    const Bytes larger = Bytes::allocate(2 * static_cast<std::int64_t>(size));
    std::memcpy(larger.data(), bytes.data(), size);
    bytes = larger;
  }
  return bytes.slice(0, size);
}

Bytes read_whole(const std::string& path) {
  const OpenFile file(path, O_RDONLY);
  if (!file.is_open()) fail_from_errno("open it");
  const struct stat facts = file.facts();
  if (S_ISFIFO(facts.st_mode)) return read_pipe(file);
  if (!S_ISREG(facts.st_mode)) {
    fail(Fault::io, "it is a ", S_ISDIR(facts.st_mode) ? "folder" : "device", "; expected a file");
  }
  if (facts.st_size > max_bytes) {
    fail(Fault::limit, "it has ", facts.st_size, " bytes; the limit is ", max_bytes);
  }
  const Bytes bytes = Bytes::allocate(facts.st_size);
  const std::size_t size = file.fill(bytes.data(), bytes.size());
  // Most formats have no checksum, and half of one model with half of another might load.
  const struct stat after = file.facts();
  if (after.st_size != facts.st_size || after.st_mtim.tv_sec != facts.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != facts.st_mtim.tv_nsec) {
    fail(Fault::io, "it changed while it was being read; try again");
  }
  return bytes.slice(0, size);
}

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
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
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

// As far as this user may, and the file system can.
void take_owner_and_permissions(const OpenFile& file, const struct stat& earlier) {
  for (const uid_t owner : {earlier.st_uid, static_cast<uid_t>(-1)}) {
    if (fchown(file.number(), owner, earlier.st_gid) == 0) break;
  }
  fchmod(file.number(), earlier.st_mode & 0777);
}

// Returns false if another save has this draft.
bool replace_through(const std::string& draft, const std::string& path, const struct stat* earlier,
                     const ByteSpans& pieces) {
  const OpenFile file(draft, O_WRONLY | O_CREAT | O_EXCL, earlier != nullptr ? 0600 : 0666);
  if (!file.is_open() && errno == EEXIST) return false;
  if (!file.is_open()) fail_from_errno("create it");
  // Until it is locked, it looks abandoned. Where there are no locks, nobody removes it.
  if (try_to_lock(file) ? !still_names(draft, file) : errno == EWOULDBLOCK) return false;
  try {
    file.append(pieces);
    if (earlier != nullptr) take_owner_and_permissions(file, *earlier);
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

// Where a chain of symbolic links ends, even if there is no file yet.
std::string followed_path(std::string path) {
  constexpr int most_links = 40;  // as in Linux
  char target[PATH_MAX];
  for (int link = 0; link < most_links; ++link) {
    const ssize_t size = readlink(path.c_str(), target, sizeof target - 1);
    if (size <= 0) break;
    target[size] = '\0';
    path = target[0] == '/' ? text(target) : text(folder_of(path), "/", target);
  }
  return path;
}

void replace_whole(const std::string& given_path, const ByteSpans& pieces) {
  struct stat earlier = {};
  const bool exists = stat(given_path.c_str(), &earlier) == 0;
  if (!exists && errno != ENOENT) fail_from_errno("create it");
  const std::string path = followed_path(given_path);
  // Renaming would replace a device or pipe itself. A file behind /proc/self/fd may have no name.
  if (exists &&
      (!S_ISREG(earlier.st_mode) || (path != given_path && access(path.c_str(), F_OK) != 0))) {
    const OpenFile stream(given_path, O_WRONLY | O_TRUNC);
    if (!stream.is_open()) {
      fail_from_errno(errno == ENXIO && S_ISFIFO(earlier.st_mode)
                          ? "write to a pipe that nobody reads"
                          : "write it");
    }
    return stream.append(pieces);
  }
  const std::string folder = folder_of(path);
  remove_abandoned_drafts(folder);
  int number = 0;
  while (!replace_through(draft_path(folder, number), path, exists ? &earlier : nullptr, pieces)) {
    ++number;
  }
  // The new file is in place, so a failure here cannot be reported as one that changed nothing.
  const OpenFile listing(folder, O_RDONLY | O_DIRECTORY);
  if (listing.is_open()) listing.sync();
}

}  // namespace

Bytes read_file(const std::string& path) {
  require(!path.empty(), "the file name is empty");
  return within([&] { return read_whole(path); }, printable(path));
}

void write_file(const std::string& path, const ByteSpans& pieces) {
  require(!path.empty(), "the file name is empty");
  within([&] { replace_whole(path, pieces); }, printable(path));
}

std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

}  // namespace kvant::core
