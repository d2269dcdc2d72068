#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <vector>

namespace kvant::core {

// A list whose items never move: references stay valid while it grows, and reordering it touches
// only pointers.
template <class T>
class StableList {
  using Pointers = std::vector<std::unique_ptr<T>>;

  template <class Item>
  struct Iterator {
    using iterator_category = std::forward_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = Item*;
    using reference = Item&;

    const std::unique_ptr<T>* place = nullptr;

    [[gnu::always_inline]] Item& operator*() const { return **place; }
    [[gnu::always_inline]] Item* operator->() const { return place->get(); }
    [[gnu::always_inline]] Iterator& operator++() { return ++place, *this; }
    Iterator operator++(int) { return {place++}; }
    bool operator==(const Iterator&) const = default;
  };

 public:
  StableList() = default;
  StableList(const StableList& other) {
    items_.reserve(other.size());
    for (const T& item : other) push_back(item);
  }
  StableList(StableList&&) noexcept = default;
  StableList& operator=(StableList other) noexcept {
    items_.swap(other.items_);
    return *this;
  }
  ~StableList() = default;

  std::size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  T& operator[](std::size_t index) { return *items_[index]; }
  const T& operator[](std::size_t index) const { return *items_[index]; }
  T& back() { return *items_.back(); }
  const T& back() const { return *items_.back(); }

  Iterator<T> begin() { return {items_.data()}; }
  Iterator<T> end() { return {items_.data() + size()}; }
  Iterator<const T> begin() const { return {items_.data()}; }
  Iterator<const T> end() const { return {items_.data() + size()}; }

  T& push_back(T item) { return *items_.emplace_back(std::make_unique<T>(std::move(item))); }
  void truncate(std::size_t size) { items_.resize(size); }
  // Keeps the items whose indexes `order` lists, each at most once, in that order.
  void keep(const std::vector<std::int32_t>& order) {
    Pointers kept(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) kept[i] = std::move(items_[order[i]]);
    items_.swap(kept);
  }

 private:
  Pointers items_;
};

}  // namespace kvant::core
