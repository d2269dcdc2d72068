#include "tensor/bytes.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "tensor/error.h"
#include "tensor/limits.h"

namespace kvant::core {
namespace {

// Large blocks come straight from the kernel: zeroed already, faulted in by one call instead of
// page by page, and really given back when freed.
constexpr std::size_t smallest_mapping = std::size_t{128} << 10;
constexpr std::size_t largest_prefaulted = std::size_t{256} << 20;

std::shared_ptr<std::byte> map_zeros(std::size_t size) {
  const int populate = size <= largest_prefaulted ? MAP_POPULATE : 0;
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(start), [size](std::byte* block) { munmap(block, size); }};
}

std::shared_ptr<std::byte> heap_zeros(std::size_t size) {
  constexpr std::align_val_t alignment{byte_alignment};
  void* start = std::memset(::operator new(size, alignment), 0, size);
  return {static_cast<std::byte*>(start),
          [](std::byte* block) { ::operator delete(block, alignment); }};
}

}  // namespace

Bytes Bytes::allocate(std::int64_t size) {
  if (size < 0 || size > max_bytes) {
    fail(Fault::limit, size, " bytes are needed in one piece; the limit is ", max_bytes);
  }
  const std::size_t padded = static_cast<std::size_t>(size) + read_slack;
  return {padded >= smallest_mapping ? map_zeros(padded) : heap_zeros(padded),
          static_cast<std::size_t>(size)};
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
