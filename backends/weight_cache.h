#pragma once

#include <concepts>
#include <map>
#include <mutex>
#include <utility>

#include "base/eviction.h"
#include "tensor/tensor.h"

namespace kvant::core {

// What backends make from a model's weights, shared by its runners and kept across resizes.
class WeightCache {
 public:
  // `key` holds all, beside the weights' bytes, that `make()` depends on. Keys of two types differ.
  template <std::equality_comparable Key, class Make>
  auto get(const Tensor& weights, const Key& key, const Make& make) {
    using Packed = const decltype(make());
    const void* kind = &kind_tag<Key, Packed>;
    const std::lock_guard lock(mutex_);
    for (auto [at, end] = entries_.equal_range(weights.bytes().address()); at != end; ++at) {
      const Entry& entry = at->second;
      if (entry.kind == kind && !entry.source.expired() &&
          *static_cast<const Key*>(entry.key.get()) == key) {
        return std::static_pointer_cast<Packed>(entry.packed);
      }
    }
    auto packed = std::make_shared<Packed>(make());
    entries_.emplace(weights.bytes().address(),
                     Entry{kind, std::make_shared<const Key>(key), weights.bytes().watch(),
                           PageRange::of(weights.bytes()), packed});
    return packed;
  }

  // Says that the next weights to be packed will take at least `bytes` from `allocate`. They then
  // come as one block, whose pages are far quicker to get and to reach.
  void expect(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    expected_bytes_ = bytes;
  }

  // Says, before any runner is made, that weights which one shape reads as they lie may be packed
  // for another.
  void expect_other_shapes() { expects_other_shapes_ = true; }
  bool expects_other_shapes() const { return expects_other_shapes_; }

  // Zeroed memory, for `make` alone.
  Bytes allocate(std::int64_t bytes) {
    Bytes memory = reserve(bytes);
    prefault(memory.data(), memory.size());
    return memory;
  }

  // The same, where pages should come only as the source's go.
  Bytes reserve(std::int64_t bytes) {
    if (const std::int64_t expected = std::exchange(expected_bytes_, 0); expected > 0)
      room_ = expected > largest_eager_room ? Bytes::reserve(expected) : Bytes::allocate(expected);
    const auto taken = static_cast<std::uint64_t>(round_up(bytes, byte_alignment));
    if (taken > room_.size()) return Bytes::reserve(bytes);
    return std::exchange(room_, room_.slice(taken, room_.size() - taken)).slice(0, bytes);
  }

  // Forgets what was made from constants that no longer exist, such as those of an earlier shape.
  void prune() {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& item) { return item.second.source.expired(); });
  }

  // Gives back the memory of all that no kernel uses.
  void release_unused() {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& item) {
      if (item.second.packed.use_count() > 1) return false;
      // Evicted weights would keep their packed form alive.
      if (const auto range = item.second.range.lock()) range->restore();
      return true;
    });
    expected_bytes_ = 0;
    room_ = {};
  }

  std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }

 private:
  static constexpr std::int64_t largest_eager_room = 4 * huge_page;

  // Its address stands for the two types.
  template <class Key, class Packed>
  static inline char kind_tag = 0;

  struct Entry {
    const void* kind;
    std::shared_ptr<const void> key;
    std::weak_ptr<const std::byte> source;
    std::weak_ptr<PageRange> range;
    std::shared_ptr<const void> packed;
  };

  mutable std::mutex mutex_;
  std::int64_t expected_bytes_ = 0;
  bool expects_other_shapes_ = false;
  Bytes room_;
  std::multimap<const void*, Entry> entries_;
};

}  // namespace kvant::core
