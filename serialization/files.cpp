#include "serialization/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "tensor/error.h"
#include "tensor/limits.h"

namespace kvant::core {
namespace {

[[noreturn]] void fail_from_errno(std::string_view attempt) {
  const int cause = errno;
  fail(Fault::io, "cannot ", attempt, ": ", std::generic_category().message(cause));
}

class OpenFile {
 public:
  explicit OpenFile(int number) : number_(number) {}
  ~OpenFile() {
    if (number_ >= 0) close(number_);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int number() const { return number_; }

  // Returns less than `size` only at the end of the file.
  std::size_t fill(std::byte* data, std::size_t size) const {
    std::size_t done = 0;
    while (done < size) {
      const ssize_t count = read(number_, data + done, size - done);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) fail_from_errno("read it");
      done += std::max<ssize_t>(count, 0);
    }
    return done;
  }

  void append(const ByteSpans& pieces) const {
    for (auto rest : pieces) {
      while (!rest.empty()) {
        const ssize_t count = write(number_, rest.data(), rest.size());
        if (count < 0 && errno != EINTR) fail_from_errno("write it");
        rest = rest.subspan(std::max<ssize_t>(count, 0));
      }
    }
  }

 private:
  int number_;
};

Bytes read_pipe(const OpenFile& pipe) {
  if (fcntl(pipe.number(), F_SETFL, 0) != 0) fail_from_errno("read it");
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
  // Without O_NONBLOCK, opening a pipe that nobody writes to would hang.
  const OpenFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat facts = {};
  if (file.number() < 0 || fstat(file.number(), &facts) != 0) fail_from_errno("open it");
  if (S_ISFIFO(facts.st_mode)) return read_pipe(file);
  if (!S_ISREG(facts.st_mode)) {
    fail(Fault::io, "it is a ", S_ISDIR(facts.st_mode) ? "folder" : "device", "; expected a file");
  }
  if (facts.st_size > max_bytes) {
    fail(Fault::limit, "it has ", facts.st_size, " bytes; the limit is ", max_bytes);
  }
  const Bytes bytes = Bytes::allocate(facts.st_size);
  return bytes.slice(0, file.fill(bytes.data(), bytes.size()));
}

std::string followed_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

int create_draft(const std::string& folder, std::string& draft) {
  static std::atomic<unsigned> serial{0};
  while (true) {
    draft = text(folder, "/.kvant-", getpid(), "-", serial++, ".part");
    const int number = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number >= 0) return number;
    if (errno != EEXIST) fail_from_errno("create it");
  }
}

void replace_whole(const std::string& path, const ByteSpans& pieces) {
  struct stat earlier = {};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    // Renaming would replace the device or pipe itself.
    const OpenFile stream(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (stream.number() < 0) fail_from_errno("write it");
    stream.append(pieces);
    return;
  }
  const std::string folder = folder_of(path);
  std::string draft;
  const OpenFile file(create_draft(folder, draft));
  try {
    if (exists) fchmod(file.number(), earlier.st_mode & 0777);  // FAT has no permissions
    file.append(pieces);
    if (fsync(file.number()) != 0) fail_from_errno("write it");
    if (std::rename(draft.c_str(), path.c_str()) != 0) fail_from_errno("create it");
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  const OpenFile listing(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (listing.number() >= 0) fsync(listing.number());
}

}  // namespace

Bytes read_file(const std::string& path) {
  require(!path.empty(), "the file name is empty");
  return within([&] { return read_whole(path); }, printable(path));
}

void write_file(const std::string& path, const ByteSpans& pieces) {
  require(!path.empty(), "the file name is empty");
  within([&] { replace_whole(followed_path(path), pieces); }, printable(path));
}

std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

}  // namespace kvant::core
