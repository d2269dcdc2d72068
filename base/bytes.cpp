#include "base/bytes.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory_budget.h"

namespace kvant::core {
namespace {

// Large blocks come straight from the kernel: zeroed already, faulted in by one call instead of
// page by page, and really given back when freed.
constexpr std::size_t smallest_mapping = std::size_t{128} << 10;
constexpr std::size_t largest_prefaulted = std::size_t{256} << 20;

constexpr std::size_t huge_page = std::size_t{2} << 20;

std::byte* map_pages(std::size_t size, int flags) {
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(start);
}

std::shared_ptr<std::byte> map_zeros(std::size_t size) {
  // The last huge page is taken whole if little of it is wasted.
  const std::size_t huge_part = (size + huge_page / 8) / huge_page * huge_page;
  if (huge_part == 0)
    return {map_pages(size, MAP_POPULATE), [size](std::byte* block) { munmap(block, size); }};

  const std::size_t mapped = std::max(size, huge_part) + huge_page;
  std::byte* mapping = map_pages(mapped, 0);
  std::byte* start = mapping + (-reinterpret_cast<std::uintptr_t>(mapping) & (huge_page - 1));
  // Both are hints, which older kernels refuse.
  madvise(start, huge_part, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
  if (size <= largest_prefaulted) madvise(start, size, MADV_POPULATE_WRITE);
#endif
  return {start, [mapping, mapped](std::byte* /*start*/) { munmap(mapping, mapped); }};
}

std::shared_ptr<std::byte> heap_zeros(std::size_t size) {
  constexpr std::align_val_t alignment{byte_alignment};
  void* start = std::memset(::operator new(size, alignment), 0, size);
  return {static_cast<std::byte*>(start),
          [](std::byte* block) { ::operator delete(block, alignment); }};
}

// AddressSanitizer guards only the heap.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool may_map = false;
#else
constexpr bool may_map = true;
#endif

}  // namespace

Bytes Bytes::allocate(std::int64_t size) {
  if (size < 0 || size > max_bytes) {
    fail(Fault::limit, size, " bytes are needed in one piece; the limit is ", max_bytes);
  }
  const std::size_t padded = static_cast<std::size_t>(size) + read_slack;
  std::shared_ptr<void> charge = charge_budget(size);
  auto block = padded >= smallest_mapping && may_map ? map_zeros(padded) : heap_zeros(padded);
  if (charge) block = {with_charge(block, std::move(charge)), block.get()};
  return {std::move(block), static_cast<std::size_t>(size)};
}

Bytes Bytes::copy_of(const void* data, std::size_t size) {
  Bytes copy = allocate(static_cast<std::int64_t>(size));
  if (size > 0) std::memcpy(copy.data(), data, size);
  return copy;
}

Bytes Bytes::slice(std::uint64_t offset, std::uint64_t size) const {
  if (offset > size_ || size > size_ - offset) {
    fail(Fault::bad_file, size, " bytes at offset ", offset, " lie outside the ", size_,
         " that there are");
  }
  return {std::shared_ptr<std::byte>(start_, data() + offset), static_cast<std::size_t>(size)};
}

}  // namespace kvant::core
