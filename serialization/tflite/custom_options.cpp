#include "serialization/tflite/custom_options.h"

#include "base/error.h"
#include "tensor/scalar.h"

namespace kvant::core::tflite {
namespace {

// The upper six bits of a type byte; the lower two give the width of what an offset points at.
enum FlexType : std::uint8_t {
  flex_int = 1,
  flex_unsigned = 2,
  flex_float = 3,
  flex_map = 9,
  flex_bool = 26,
};

constexpr std::uint64_t max_custom_options = 1000;

void check_options(bool holds) {
  if (!holds) fail(Fault::bad_file, "its options are damaged; expected a FlexBuffers map");
}

}  // namespace

CustomOptions::CustomOptions(Bytes bytes) : bytes_(std::move(bytes)) {
  const std::uint64_t end = bytes_.size();
  const std::uint64_t root_width = read(end - 1, 1);
  const std::uint64_t type = read(end - 2, 1);
  check_options(type >> 2 == flex_map);
  values_ = follow(end - 2 - root_width, root_width);
  width_ = 1U << (type & 3);
  count_ = read(values_ - width_, width_);
  check_options(count_ <= max_custom_options);
}

// A place that has wrapped around below zero is past the end too.
std::uint64_t CustomOptions::read(std::uint64_t place, std::uint64_t width) const {
  check_options(width <= 8 && place < bytes_.size() && width <= bytes_.size() - place);
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes_.data() + place, width);
  return bits;
}

std::uint64_t CustomOptions::follow(std::uint64_t place, std::uint64_t width) const {
  const std::uint64_t offset = read(place, width);
  check_options(offset <= place);
  return place - offset;
}

bool CustomOptions::holds_key(std::uint64_t place, std::string_view key) const {
  for (const char letter : key) {
    if (read(place++, 1) != static_cast<std::uint8_t>(letter)) return false;
  }
  return read(place, 1) == 0;
}

double CustomOptions::value(std::uint64_t index, std::string_view key) const {
  const std::uint64_t type = read(values_ + count_ * width_ + index, 1) >> 2;
  const std::uint64_t bits = read(values_ + index * width_, width_);
  if (type == flex_unsigned || type == flex_bool) return static_cast<double>(bits);
  if (type == flex_int) {
    const std::uint64_t spare = 64 - 8 * width_;
    return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  }
  if (type != flex_float || width_ < 4) {
    fail(Fault::bad_file, "its option ", key, " is not a number");
  }
  return width_ == 4 ? bit_cast<float>(static_cast<std::uint32_t>(bits)) : bit_cast<double>(bits);
}

double CustomOptions::number(std::string_view key, std::optional<double> usual) const {
  const std::uint64_t keys = follow(values_ - 3 * width_, width_);
  const std::uint64_t key_width = read(values_ - 2 * width_, width_);
  for (std::uint64_t i = 0; i < count_; ++i) {
    if (holds_key(follow(keys + i * key_width, key_width), key)) return value(i, key);
  }
  if (!usual) fail(Fault::bad_file, "its option ", key, " is missing");
  return *usual;
}

}  // namespace kvant::core::tflite
