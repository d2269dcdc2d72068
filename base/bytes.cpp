#include "base/bytes.h"

#include <cstring>
#include <new>

#include "base/error.h"
#include "base/eviction.h"
#include "base/limits.h"
#include "base/memory_budget.h"

namespace kvant::core {
namespace {

constexpr std::int64_t largest_prefaulted = std::int64_t{256} << 20;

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

Bytes zeroed_bytes(std::int64_t size, bool prefaults) {
  if (size < 0 || size > max_bytes) {
    fail(Fault::limit, size, " bytes are needed in one piece; the limit is ", max_bytes);
  }
  const std::size_t padded = static_cast<std::size_t>(size) + read_slack;
  std::shared_ptr<void> charge = charge_budget(size);
  // Large blocks come straight from the kernel: zeroed already, and really given back when freed.
  if (padded >= smallest_mapping && may_map) {
    const auto mapping = std::make_shared<Mapping>(padded, prefaults, std::move(charge));
    return PageRange::make(mapping, mapping->start(), static_cast<std::size_t>(size));
  }
  auto block = heap_zeros(padded);
  if (charge) block = {with_charge(block, std::move(charge)), block.get()};
  return {std::move(block), static_cast<std::size_t>(size)};
}

}  // namespace

Bytes Bytes::allocate(std::int64_t size) { return zeroed_bytes(size, size <= largest_prefaulted); }
Bytes Bytes::reserve(std::int64_t size) { return zeroed_bytes(size, false); }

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
  return {std::shared_ptr<std::byte>(start_, data() + offset), static_cast<std::size_t>(size),
          range_};
}

Bytes Bytes::narrowed() const {
  if (!range_ || PageRange::of(*this)) return *this;
  return PageRange::make(static_cast<PageRange&>(*range_).mapping(), data(), size_);
}

void Bytes::pin() const { static_cast<PageRange&>(*range_).pin(); }

}  // namespace kvant::core
