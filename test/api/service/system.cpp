#include "test/api/service/system.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <filesystem>
#include <fstream>
#include <utility>

namespace kvant::core::testing {
namespace {

std::atomic<std::int64_t> block_count;
std::atomic<std::int64_t> requests_until_shortage{-1};
bool shortage_lasts = false;
bool shortage_was_felt = false;
std::function<int(std::string_view)> system_call_hook;

bool grants_memory() {
  if (requests_until_shortage < 0) return true;
  if (requests_until_shortage-- > 0) return true;
  if (shortage_lasts) requests_until_shortage = 0;
  shortage_was_felt = true;
  return false;
}

void* take_block(std::size_t size, std::size_t alignment) {
  void* block = nullptr;
  if (!grants_memory() || posix_memalign(&block, alignment, size) != 0) throw std::bad_alloc();
  ++block_count;
  return block;
}

void give_block(void* block) {
  if (block != nullptr) --block_count;
  std::free(block);
}

// The hook's own calls pass.
bool refuses(std::string_view call) {
  if (!system_call_hook) return false;
  auto hook = std::exchange(system_call_hook, nullptr);
  errno = hook(call);
  system_call_hook = std::move(hook);
  return errno != 0;
}

std::size_t shortened(std::size_t size) {
  return system_call_hook ? std::min<std::size_t>(size, 1000) : size;
}

std::int64_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// Pages of code come and go with the page cache, and malloc keeps free pages as it sees fit.
// Neither is held by the library, and together they vary by over a megabyte.
std::int64_t resident_data_bytes() {
  malloc_trim(0);
  std::ifstream totals("/proc/self/smaps_rollup");
  std::int64_t kilobytes = 0;
  for (std::string word; totals >> word;) {
    if (word == "Anonymous:") totals >> kilobytes;
  }
  EXPECT_GT(kilobytes, 0);
  return kilobytes << 10;
}

}  // namespace

MemoryShortage::MemoryShortage(std::int64_t first, bool lasts) {
  shortage_lasts = lasts;
  shortage_was_felt = false;
  requests_until_shortage = first;
}
MemoryShortage::~MemoryShortage() { requests_until_shortage = -1; }
bool MemoryShortage::was_felt() { return shortage_was_felt; }

SystemCallHook::SystemCallHook(std::function<int(std::string_view)> hook) {
  system_call_hook = std::move(hook);
}
SystemCallHook::~SystemCallHook() { system_call_hook = nullptr; }

std::int64_t held_blocks() { return block_count; }

Holdings holdings() {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // a huge page would count as growth
  Holdings now{0, entries_in("/proc/self/fd"), entries_in("/proc/self/task"),
               resident_data_bytes()};
  now.blocks = block_count;
  return now;
}

::testing::AssertionResult holds_no_more_than(const Holdings& before) {
  Holdings now = holdings();
  // A thread stays listed for a moment after it is joined.
  for (int wait = 0; wait < 10000 && now.threads > before.threads; ++wait) {
    usleep(1000);
    now = holdings();
  }
  const std::int64_t growth = now.resident_bytes - before.resident_bytes;
  if (now.blocks == before.blocks && now.descriptors == before.descriptors &&
      now.threads <= before.threads && growth < 1 << 20) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "it holds " << now.blocks - before.blocks << " more blocks, "
         << now.descriptors - before.descriptors << " more descriptors, "
         << now.threads - before.threads << " more threads and " << growth << " more bytes";
}

int in_child(const std::function<void()>& action) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    EXPECT_NO_THROW(action());
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// The linker's --wrap sends the program's calls here.
extern "C" {

void* __real_mmap64(void* place, std::size_t size, int access, int flags, int file, off_t offset);
void* __wrap_mmap64(void* place, std::size_t size, int access, int flags, int file, off_t offset) {
  if (!grants_memory()) return MAP_FAILED;
  ++block_count;
  return __real_mmap64(place, size, access, flags, file, offset);
}

int __real_munmap(void* place, std::size_t size);
int __wrap_munmap(void* place, std::size_t size) {
  --block_count;
  return __real_munmap(place, size);
}

int __real_pthread_create(pthread_t* thread, const pthread_attr_t* how, void* (*enter)(void*),
                          void* argument);
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* how, void* (*enter)(void*),
                          void* argument) {
  return refuses("pthread_create") ? errno : __real_pthread_create(thread, how, enter, argument);
}

int __real_open64(const char* path, int flags, ...);
int __wrap_open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return refuses((flags & O_CLOEXEC) != 0 ? "open" : "open, kept by exec")
             ? -1
             : __real_open64(path, flags, mode);
}

ssize_t __real_read(int file, void* data, std::size_t size);
ssize_t __wrap_read(int file, void* data, std::size_t size) {
  return refuses("read") ? -1 : __real_read(file, data, shortened(size));
}

ssize_t __real_write(int file, const void* data, std::size_t size);
ssize_t __wrap_write(int file, const void* data, std::size_t size) {
  return refuses("write") ? -1 : __real_write(file, data, shortened(size));
}

int __real_flock(int file, int how);
int __wrap_flock(int file, int how) { return refuses("flock") ? -1 : __real_flock(file, how); }

int __real_fchmod(int file, mode_t mode);
int __wrap_fchmod(int file, mode_t mode) {
  return refuses("fchmod") ? -1 : __real_fchmod(file, mode);
}

int __real_fsync(int file);
int __wrap_fsync(int file) { return refuses("fsync") ? -1 : __real_fsync(file); }

int __real_rename(const char* from, const char* to);
int __wrap_rename(const char* from, const char* to) {
  return refuses("rename") ? -1 : __real_rename(from, to);
}

}  // extern "C"

}  // namespace kvant::core::testing

void* operator new(std::size_t size) {
  return kvant::core::testing::take_block(size, alignof(std::max_align_t));
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  return kvant::core::testing::take_block(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { kvant::core::testing::give_block(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  operator delete(block);
}
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(block);
}
