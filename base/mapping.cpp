#include "base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <utility>

namespace kvant::core {
namespace {

std::byte* map_pages(std::size_t size, int flags) {
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(start);
}

}  // namespace

// All calls to `madvise` are hints, which older kernels refuse.
Mapping::Mapping(std::size_t size, bool prefaults, std::shared_ptr<void> charge)
    : charge_(std::move(charge)),
      size_(size),
      mapped_size_(size),
      holders_((size + chunk_bytes - 1) / chunk_bytes) {
  // The last huge page is taken whole if little of it is wasted.
  const std::size_t huge_part = (size + huge_page / 8) / huge_page * huge_page;
  if (huge_part == 0) {
    start_ = mapped_ = map_pages(size, prefaults ? MAP_POPULATE : 0);
    return;
  }
  mapped_size_ = std::max(size, huge_part) + huge_page;
  mapped_ = map_pages(mapped_size_, 0);
  start_ = mapped_ + (-reinterpret_cast<std::uintptr_t>(mapped_) & (huge_page - 1));
  wants_huge_pages_ = madvise(start_, huge_part, MADV_HUGEPAGE) == 0;
  if (prefaults) prefault(start_, size);
}

Mapping::~Mapping() { munmap(mapped_, mapped_size_); }

void Mapping::hold(std::size_t first, std::size_t end) {
  const std::lock_guard lock(mutex_);
  for (std::size_t chunk = first; chunk < end; ++chunk) ++holders_[chunk];
}

void Mapping::drop(std::size_t first, std::size_t end) {
  const std::lock_guard lock(mutex_);
  std::uint32_t fewest = UINT32_MAX;
  for (std::size_t chunk = first; chunk < end; ++chunk)
    fewest = std::min(fewest, --holders_[chunk]);
  if (fewest > 0) return;
  // Or the kernel would in time fill the gaps again, to make huge pages of what is left.
  if (std::exchange(wants_huge_pages_, false)) madvise(mapped_, mapped_size_, MADV_NOHUGEPAGE);
  for (std::size_t chunk = first; chunk < end; ++chunk) {
    const std::size_t from = chunk * chunk_bytes;
    while (chunk < end && holders_[chunk] == 0) ++chunk;
    const std::size_t to = std::min(chunk * chunk_bytes, size_);
    if (to > from) madvise(start_ + from, to - from, MADV_DONTNEED);
  }
}

bool discard_pages(std::byte* start, std::size_t size) {
  return madvise(start, size, MADV_DONTNEED) == 0;
}

void prefault([[maybe_unused]] std::byte* start, [[maybe_unused]] std::size_t size) {
#ifdef MADV_POPULATE_WRITE
  if (size < smallest_mapping / 2) return;
  const std::size_t before = reinterpret_cast<std::uintptr_t>(start) % getpagesize();
  madvise(start - before, before + size, MADV_POPULATE_WRITE);
#endif
}

}  // namespace kvant::core
