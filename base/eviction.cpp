#include "base/eviction.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kvant::core {

Bytes PageRange::make(std::shared_ptr<Mapping> mapping, std::byte* start, std::size_t size) {
  const auto range = std::make_shared<PageRange>(std::move(mapping), start, size);
  return {{range, start}, size, range};
}

std::shared_ptr<PageRange> PageRange::of(const Bytes& bytes) {
  auto range = std::static_pointer_cast<PageRange>(bytes.range());
  return range && range->size_ == bytes.size() ? range : nullptr;
}

PageRange::PageRange(std::shared_ptr<Mapping> mapping, std::byte* start, std::size_t size)
    : mapping_(std::move(mapping)),
      start_(start),
      size_(size),
      end_chunk_(size == 0 ? chunk_at(0) : chunk_at(size - 1) + 1),
      first_held_chunk_(chunk_at(0)) {
  mapping_->hold(first_held_chunk_, end_chunk_);
}

PageRange::~PageRange() {
  if (mapping_.use_count() > 1) mapping_->drop(first_held_chunk_, end_chunk_);
}

std::size_t PageRange::chunk_at(std::size_t offset) const {
  return (start_ + offset - mapping_->start()) / Mapping::chunk_bytes;
}

void PageRange::restore_locked() {
  if (!restore_) return;
  mapping_->hold(chunk_at(0), std::exchange(first_held_chunk_, chunk_at(0)));
  restore_(start_);
  restore_ = nullptr;
}

void PageRange::restore() {
  const std::lock_guard lock(mutex_);
  restore_locked();
}

void PageRange::pin() {
  const std::lock_guard lock(mutex_);
  restore_locked();
  is_set = true;
}

bool PageRange::is_evicted() {
  const std::lock_guard lock(mutex_);
  return static_cast<bool>(restore_);
}

Lease::Lease(const Bytes& bytes)
    : range_(PageRange::of(bytes)), data_(range_ ? range_->start_ : bytes.data()) {
  if (!range_) return;
  lock_ = std::unique_lock(range_->mutex_);
  range_->restore_locked();
}

void Lease::begin_eviction(Restore restore) {
  if (may_evict()) range_->restore_ = std::move(restore);
}

void Lease::evict_before(std::size_t offset) {
  if (!range_ || !range_->restore_) return;
  const std::size_t end = offset < range_->size_ ? range_->chunk_at(offset) : range_->end_chunk_;
  if (end > range_->first_held_chunk_)
    range_->mapping_->drop(std::exchange(range_->first_held_chunk_, end), end);
}

Bytes deferred_bytes(std::int64_t size, Restore fill) {
  Bytes bytes = Bytes::reserve(size);
  if (const auto range = PageRange::of(bytes)) {
    range->restore_ = std::move(fill);
    range->unpin();
  } else {
    fill(bytes.data());
  }
  return bytes;
}

Bytes deferred_copy(const Bytes& source) {
  if (!source.range() || source.size() < smallest_mapping)
    return Bytes::copy_of(source.data(), source.size());
  // A range that nothing else can read, and so needs no restoring.
  const Bytes own = PageRange::make(static_cast<PageRange&>(*source.range()).mapping(),
                                    source.data(), source.size());
  PageRange::of(own)->unpin();
  return deferred_bytes(static_cast<std::int64_t>(own.size()), [own](std::byte* copy) {
    Lease lease(own);
    lease.begin_eviction([](std::byte* /*bytes*/) {});
    for (std::size_t done = 0; done < own.size(); done += huge_page) {
      const std::size_t count = std::min(huge_page, own.size() - done);
      prefault(copy + done, count);
      std::memcpy(copy + done, lease.data() + done, count);
      lease.evict_before(done + count);
    }
  });
}

}  // namespace kvant::core
