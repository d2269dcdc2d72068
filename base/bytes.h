#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace kvant::core {

// Vector kernels may read, but never write, this far past the end of a tensor.
inline constexpr std::size_t read_slack = 64;
inline constexpr std::size_t byte_alignment = 64;

// Shared memory, followed by `read_slack` readable bytes. Copies and slices keep it alive.
class Bytes {
 public:
  Bytes() = default;
  // Takes memory from elsewhere, such as a device's allocator.
  Bytes(std::shared_ptr<std::byte> start, std::size_t size)
      : start_(std::move(start)), size_(size) {}

  // Zeroed and aligned. Past `max_bytes` it fails before allocating.
  static Bytes allocate(std::int64_t size);
  static Bytes copy_of(const void* data, std::size_t size);

  std::byte* data() const { return start_.get(); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(start_.get());
  }
  std::size_t size() const { return size_; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  Bytes slice(std::uint64_t offset, std::uint64_t size) const;
  std::weak_ptr<const std::byte> watch() const { return start_; }

 private:
  std::shared_ptr<std::byte> start_;
  std::size_t size_ = 0;
};

}  // namespace kvant::core
