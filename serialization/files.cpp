#include "serialization/files.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "serialization/open_file.h"
#include "serialization/read_watch.h"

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
  ReadWatch::tell(facts);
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

}  // namespace

const ReadWatch*& ReadWatch::innermost() {
  thread_local const ReadWatch* watch = nullptr;
  return watch;
}

Bytes read_file(const std::string& path) {
  require(!path.empty(), "the file name is empty");
  return within([&] { return read_whole(path); }, printable(path));
}

std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

}  // namespace kvant::core
