#include "serialization/open_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstring>

#include "base/error.h"

namespace kvant::core {
namespace {

// Holds back a signal that a failed write sends to its own thread, and then discards it.
class DiscardedSignal {
 public:
  explicit DiscardedSignal(int number) {
    sigemptyset(&only_);
    sigaddset(&only_, number);
    pthread_sigmask(SIG_BLOCK, &only_, &before_);
    sigset_t pending;
    was_pending_ = sigpending(&pending) == 0 && sigismember(&pending, number) == 1;
  }
  ~DiscardedSignal() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  DiscardedSignal(const DiscardedSignal&) = delete;
  DiscardedSignal& operator=(const DiscardedSignal&) = delete;

  void discard() const {
    const timespec at_once{};
    if (!was_pending_) uninterrupted([&] { return sigtimedwait(&only_, nullptr, &at_once); });
  }

 private:
  sigset_t only_{};
  sigset_t before_{};
  bool was_pending_ = false;  // then it is the host's
};

}  // namespace

void fail_from_errno(std::string_view attempt) {
  const int cause = errno;
  static auto* const plain = newlocale(LC_ALL_MASK, "C", nullptr);
  fail(Fault::io, "cannot ", attempt, ": ", strerror_l(cause, plain));
}

OpenFile::OpenFile(const std::string& path, int flags, mode_t mode)
    : number_(uninterrupted(
          [&] { return open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, mode); })) {
  if (is_open()) fcntl(number_, F_SETFL, 0);  // reading and writing do wait
}

OpenFile::~OpenFile() {
  if (is_open()) close(number_);
}

struct stat OpenFile::facts() const {
  struct stat found = {};
  if (fstat(number_, &found) != 0) fail_from_errno("open it");
  return found;
}

std::size_t OpenFile::fill(std::byte* data, std::size_t size) const {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = uninterrupted([&] { return read(number_, data + done, size - done); });
    if (count == 0) break;
    if (count < 0) fail_from_errno("read it");
    done += count;
  }
  return done;
}

void OpenFile::append(const ByteSpans& pieces) const {
  const DiscardedSignal closed_pipe(SIGPIPE);
  const DiscardedSignal too_large(SIGXFSZ);
  for (auto rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = uninterrupted([&] { return write(number_, rest.data(), rest.size()); });
      if (count <= 0) {
        const int cause = count < 0 ? errno : ENOSPC;
        if (cause == EPIPE) closed_pipe.discard();
        if (cause == EFBIG) too_large.discard();
        errno = cause;
        fail_from_errno("write it");
      }
      rest = rest.subspan(count);
    }
  }
}

bool OpenFile::sync() const {
  return uninterrupted([&] { return fsync(number_); }) == 0;
}

}  // namespace kvant::core
