#pragma once

#include <sys/stat.h>

#include <cerrno>

#include "serialization/files.h"

namespace kvant::core {

// "cannot <attempt>: <errno in words>", in English whatever the host's locale.
[[noreturn]] void fail_from_errno(std::string_view attempt);

// Repeats a system call for as long as the host's signals interrupt it.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

inline bool is_same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// Owns a file descriptor.
class OpenFile {
 public:
  explicit OpenFile(int number) : number_(number) {}
  // Never waits for a pipe's other end, and is closed by `exec`. If it fails, errno says why.
  OpenFile(const std::string& path, int flags, mode_t mode = 0);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  struct stat facts() const;

  // Returns less than `size` only at the end of the file.
  std::size_t fill(std::byte* data, std::size_t size) const;
  // A closed pipe and the limit on file sizes are errors, not signals to the host.
  void append(const ByteSpans& pieces) const;
  bool sync() const;

 private:
  int number_;
};

}  // namespace kvant::core
