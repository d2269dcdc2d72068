#pragma once

#include <functional>
#include <mutex>

#include "base/bytes.h"
#include "base/mapping.h"

// How weights come to be in memory once. A kernel that packs them reads them through a `Lease`,
// which *evicts* them as it goes: their pages are given back, and a function is left in their place
// that can write them again from the packed form. Whoever else wants them calls `Bytes::data`, as
// for any bytes. That *restores* them, and *pins* them, since the pointer may be kept. So code that
// knows nothing of eviction can cost memory, but never reads wrong bytes.
//
// Bytes start pinned. Only loading, which knows that no pointer is left, unpins them.
namespace kvant::core {

// Writes all of the bytes, and only their true values: other tensors may overlap them and be in
// use. It must not keep them alive, nor draw on the memory budget.
using Restore = std::function<void(std::byte*)>;

// The part of a `Mapping` that some `Bytes` keep alive.
class PageRange : public Bytes::Pin {
 public:
  static Bytes make(std::shared_ptr<Mapping> mapping, std::byte* start, std::size_t size);
  // Null unless `bytes` are the whole of one.
  static std::shared_ptr<PageRange> of(const Bytes& bytes);

  PageRange(std::shared_ptr<Mapping> mapping, std::byte* start, std::size_t size);
  ~PageRange();
  PageRange(const PageRange&) = delete;
  PageRange& operator=(const PageRange&) = delete;

  const std::shared_ptr<Mapping>& mapping() const { return mapping_; }
  void pin();
  // No pointer from `Bytes::data` may be in use.
  void unpin() { is_set = false; }
  bool is_pinned() const { return is_set; }
  bool is_evicted();
  // Without pinning, so that what they were restored from can go.
  void restore();

 private:
  friend class Lease;
  friend Bytes deferred_bytes(std::int64_t size, Restore fill);

  std::size_t chunk_at(std::size_t offset) const;
  void restore_locked();

  std::shared_ptr<Mapping> mapping_;
  std::byte* start_;
  std::size_t size_;
  std::size_t end_chunk_;
  std::mutex mutex_;
  std::size_t first_held_chunk_;
  Restore restore_;  // set while the bytes are not there
};

// Reads bytes without pinning them. Until it ends, its thread must not call their `data`.
class Lease {
 public:
  explicit Lease(const Bytes& bytes);

  const std::byte* data() const { return data_; }
  bool may_evict() const { return range_ && !range_->is_set; }
  // If it may: from now on the bytes count as evicted. Nothing must throw until `restore` works.
  void begin_eviction(Restore restore);
  // After that, gives back the pages before `offset`.
  void evict_before(std::size_t offset);

 private:
  std::shared_ptr<PageRange> range_;
  std::unique_lock<std::mutex> lock_;
  const std::byte* data_;
};

// Bytes that, if they are many, `fill` writes only when they are first needed. So of many copies
// each can be made just before its source goes. `fill` is called once at most, and must not throw.
Bytes deferred_bytes(std::int64_t size, Restore fill);

// A deferred copy, which lets go of `source` piece by piece.
Bytes deferred_copy(const Bytes& source);

}  // namespace kvant::core
