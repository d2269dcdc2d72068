#include "serialization/kvant/stored_text.h"

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/limits.h"
#include "tensor/scalar.h"

namespace kvant::core {

std::string stored_bytes(std::string_view bytes) {
  std::string stored;
  for (std::size_t at = 0; (at = bytes.find("\\x")) != std::string_view::npos;) {
    stored.append(bytes.substr(0, at)).append("\\x5c");
    bytes.remove_prefix(at + 1);
  }
  return stored.append(bytes);
}

std::string restored_bytes(std::string_view stored) {
  std::string bytes;
  for (std::size_t at = 0; (at = stored.find("\\x")) != std::string_view::npos;) {
    const std::string_view digits = stored.substr(at + 2, 2);
    unsigned byte = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr !=
        digits.data() + 2) {
      fail(Fault::bad_file, "a name has ", quote(stored.substr(at, 4)),
           "; expected two hex digits");
    }
    bytes.append(stored.substr(0, at)).push_back(static_cast<char>(byte));
    stored.remove_prefix(at + 4);
  }
  return bytes.append(stored);
}

std::string stored_float(float number) {
  if (is_nan(number)) return "nan";  // its sign depends on the processor that made it
  std::array<char, 32> digits{};
  std::string shortest(digits.begin(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  if (restored_float(shortest) == number) return shortest;
  // Readers go through float64, and for a few numbers that rounds twice.
  return {digits.begin(), std::to_chars(digits.begin(), digits.end(), double{number}).ptr};
}

float restored_float(std::string_view stored) {
  double number = 0;
  const auto result = std::from_chars(stored.data(), stored.data() + stored.size(), number);
  if (result.ec != std::errc() || result.ptr != stored.data() + stored.size()) {
    fail(Fault::bad_file, "found ", quote(stored), "; expected a number");
  }
  return static_cast<float>(number);
}

DType restored_dtype(std::string_view name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (!dtype) fail(Fault::unsupported, "the type ", quote(name), " is unknown");
  return *dtype;
}

void describe_scheme(const QuantParams& params, Json& object) {
  if (!params) return;
  const bool blocks = params.block_size() > 0;
  object.add("scheme", params.is_per_tensor() ? "tensor" : (blocks ? "block" : "axis"));
  if (!params.is_per_tensor()) object.add("axis", params.axis());
  if (blocks) object.add("block_size", params.block_size());
}

QuantParams restored_params(const JsonTree& scheme, QuantParams::Scales scales,
                            const Ints& zero_points) {
  const QuantParams::ZeroPoints narrow(zero_points.begin(), zero_points.end());
  require(std::equal(narrow.begin(), narrow.end(), zero_points.begin()),
          "a zero point is outside int32");
  require(narrow.size() == scales.size(), "there are ", scales.size(), " scales but ",
          narrow.size(), " zero points");
  const std::string& kind = scheme.at("scheme").string();
  if (kind == "tensor") {
    require(scales.size() == 1, "there are ", scales.size(), " scales; expected one");
    return QuantParams::per_tensor(scales[0], narrow[0]);
  }
  if (kind != "axis" && kind != "block") {
    fail(Fault::unsupported, "the scheme is ", quote(kind), "; expected tensor, axis or block");
  }
  const auto axis = static_cast<int>(scheme.at("axis").integer(0, max_rank - 1));
  if (kind == "axis") return QuantParams::per_axis(axis, std::move(scales), narrow);
  return QuantParams::per_block(axis, scheme.at("block_size").integer(), std::move(scales), narrow);
}

}  // namespace kvant::core
