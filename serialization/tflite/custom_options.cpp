#include "serialization/tflite/custom_options.h"

// Or else its reading of numbers from strings, which is never called, needs libflatbuffers.
#undef FLATBUFFERS_LOCALE_INDEPENDENT
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <cstring>

#include "base/error.h"

namespace kvant::core::tflite {
namespace {

constexpr std::uint64_t max_custom_options = 1000;
constexpr std::size_t longest_option_key = 256;

void check_options(bool holds) {
  if (!holds) fail(Fault::bad_file, "its options are damaged; expected a FlexBuffers map");
}

// The library's reader trusts its input, and Ubuntu 22.04's has no verifier. This checks the places
// that it visits for a map's keys and inline values.
void check_flex_map(const Bytes& bytes) {
  // A place that has wrapped around below zero is past the end too.
  const auto read = [&](std::uint64_t place, std::uint64_t width) {
    check_options((width == 1 || width == 2 || width == 4 || width == 8) && place % width == 0 &&
                  place < bytes.size() && width <= bytes.size() - place);
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + place, width);
    return bits;
  };
  const auto follow = [&](std::uint64_t place, std::uint64_t width) {
    check_options(read(place, width) <= place);
    return place - read(place, width);
  };
  const std::uint64_t end = bytes.size();
  const std::uint64_t type = read(end - 2, 1);
  check_options(type >> 2 == flexbuffers::FBT_MAP);
  const std::uint64_t width = 1U << (type & 3);
  const std::uint64_t values = follow(end - 2 - read(end - 1, 1), read(end - 1, 1));
  const std::uint64_t count = read(values - width, width);
  const std::uint64_t keys = follow(values - 3 * width, width);
  const std::uint64_t key_width = read(values - 2 * width, width);
  check_options(count <= max_custom_options && values + count * (width + 1) <= end &&
                read(keys - key_width, key_width) == count);
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t key = follow(keys + i * key_width, key_width);
    const std::size_t reach = std::min<std::uint64_t>(end - key, longest_option_key);
    check_options(std::memchr(bytes.data() + key, 0, reach) != nullptr);
  }
}

}  // namespace

CustomOptions::CustomOptions(const Bytes& bytes) {
  check_options(bytes.size() > 0);
  const Bytes aligned = Bytes::copy_of(bytes.data(), bytes.size());
  check_flex_map(aligned);
  const flexbuffers::Map map =
      flexbuffers::GetRoot(aligned.as<std::uint8_t>(), aligned.size()).AsMap();
  for (std::size_t i = 0; i < map.size(); ++i) {
    const flexbuffers::Reference value = map.Values()[i];
    const flexbuffers::Type type = value.GetType();
    std::optional<double>& number = numbers_[map.Keys()[i].AsKey()];
    if (type != flexbuffers::FBT_NULL && flexbuffers::IsInline(type)) number = value.AsDouble();
  }
}

double CustomOptions::number(std::string_view key, std::optional<double> usual) const {
  const auto found = numbers_.find(key);
  const std::optional<double> number = found != numbers_.end() ? found->second : usual;
  if (!number) {
    fail(Fault::bad_file, "its option ", key,
         found != numbers_.end() ? " is not a number" : " is missing");
  }
  return *number;
}

}  // namespace kvant::core::tflite
