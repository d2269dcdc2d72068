#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace kvant::core {

// Smaller blocks come from the heap.
inline constexpr std::size_t smallest_mapping = std::size_t{128} << 10;
inline constexpr std::size_t huge_page = std::size_t{2} << 20;

// Zeroed pages straight from the kernel. It counts the holders of each chunk, and gives a chunk's
// memory back when the last has gone. The addresses stay valid, and then read as zeros.
class Mapping {
 public:
  static constexpr std::size_t chunk_bytes = std::size_t{64} << 10;  // whole pages, on any system

  // Keeps `charge` for as long as it lives, since a dropped chunk may be held again.
  Mapping(std::size_t size, bool prefaults, std::shared_ptr<void> charge);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::byte* start() const { return start_; }
  // Chunks from `first` up to `end`.
  void hold(std::size_t first, std::size_t end);
  void drop(std::size_t first, std::size_t end);

 private:
  std::shared_ptr<void> charge_;
  std::size_t size_;
  std::size_t mapped_size_;
  std::byte* mapped_ = nullptr;
  std::byte* start_ = nullptr;
  std::mutex mutex_;
  std::vector<std::uint32_t> holders_;
  bool wants_huge_pages_ = false;
};

// Gives back the pages of a `Mapping` that hold these bytes, the first of which starts one. They
// then read as zeros. False if the system refuses.
bool discard_pages(std::byte* start, std::size_t size);

// Gets pages that are about to be written by one call, which is quicker than a fault for each.
void prefault(std::byte* start, std::size_t size);

}  // namespace kvant::core
