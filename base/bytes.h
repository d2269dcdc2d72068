#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace kvant::core {

// Vector kernels may read, but never write, this far past the end of a tensor.
inline constexpr std::size_t read_slack = 64;
inline constexpr std::size_t byte_alignment = 64;

// Shared memory, followed by `read_slack` readable bytes. Copies and slices keep it alive.
// Large weights may be evicted once they are packed (base/eviction.h). `data` then restores them.
class Bytes {
 public:
  // What `data` needs of a `PageRange`.
  struct Pin {
    std::atomic<bool> is_set{true};
  };

  Bytes() = default;
  // Takes memory from elsewhere, such as a device's allocator.
  Bytes(std::shared_ptr<std::byte> start, std::size_t size, std::shared_ptr<Pin> range = {})
      : start_(std::move(start)), size_(size), range_(std::move(range)) {}

  // Zeroed and aligned. Past `max_bytes` it fails before allocating.
  static Bytes allocate(std::int64_t size);
  // The same, but its pages take memory only once they are touched.
  static Bytes reserve(std::int64_t size);
  static Bytes copy_of(const void* data, std::size_t size);

  // Pins the bytes: from now on they stay where they are.
  std::byte* data() const {
    if (range_ && !range_->is_set.load(std::memory_order_acquire)) [[unlikely]]
      pin();
    return start_.get();
  }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }
  // To tell bytes apart without pinning them; never to read them.
  const void* address() const { return start_.get(); }
  std::size_t size() const { return size_; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  Bytes slice(std::uint64_t offset, std::uint64_t size) const;
  // The same bytes, which keep alive only their own pages of a large block.
  Bytes narrowed() const;
  std::weak_ptr<const std::byte> watch() const { return start_; }
  const std::shared_ptr<Pin>& range() const { return range_; }  // null for a small block

 private:
  void pin() const;

  std::shared_ptr<std::byte> start_;
  std::size_t size_ = 0;
  std::shared_ptr<Pin> range_;
};

}  // namespace kvant::core
