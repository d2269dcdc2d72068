#include "serialization/ini/nntrainer_variants.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/error.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "tensor/scalar.h"

namespace kvant::core::ini {
namespace {

struct FileVariant {
  bool quantized_biases = false;
  std::int64_t half_scale_group = 0;  // QINT4 has a float16 scale for this many codes
};

// A tensor that a variant stores differently.
struct VariantTensor {
  const SavedTensor* saved;
  std::size_t offset;
  std::string_view scales;
};

// Nothing if the file does not fit the variant.
std::optional<std::vector<VariantTensor>> tensors_that_differ(
    std::string_view file, const std::vector<SavedTensor>& tensors, const FileVariant& variant,
    const std::function<bool(std::string_view)>& may_follow) {
  std::vector<VariantTensor> found;
  std::string_view rest = file;
  for (const SavedTensor& saved : tensors) {
    const DType dtype = variant.quantized_biases ? saved.earlier_dtype : saved.dtype;
    const bool has_halves = dtype == DType::int4 && variant.half_scale_group > 0;
    std::int64_t before_scales = divide_up(saved.shape.count() * bits_of(dtype), 8);
    std::int64_t scale_bytes = 0;
    if (is_integer(dtype)) {
      if (rest.size() < 2 || (rest[0] != 0 && rest[0] != 1) || rest[1] != 0) return std::nullopt;
      const bool per_channel = rest[0] == 1;
      before_scales += 2;
      if (has_halves) {
        const int rank = saved.shape.rank();
        const std::int64_t plane = saved.shape.count(std::max(rank - 2, 0), rank);
        scale_bytes = 2 * (per_channel ? plane / variant.half_scale_group : 1);
      } else {
        scale_bytes = 4 * (per_channel ? nntrainer_channels(dtype, saved.shape) : 1);
      }
    }
    const bool has_zero_points = is_integer(dtype) && lowest_code(dtype) == 0;
    const std::int64_t size = before_scales + scale_bytes * (has_zero_points ? 2 : 1);
    if (size > std::ssize(rest)) return std::nullopt;
    if (has_halves || dtype != saved.dtype) {
      found.push_back({&saved, file.size() - rest.size(), rest.substr(before_scales, scale_bytes)});
    }
    rest.remove_prefix(size);
  }
  if (!may_follow(rest)) return std::nullopt;
  return found;
}

std::vector<std::uint32_t> words_in(std::string_view bytes) {
  std::vector<std::uint32_t> words(bytes.size() / 4);
  bytes.copy(reinterpret_cast<char*>(words.data()), words.size() * 4);
  return words;
}

// Evidence is in bits: the logarithm of how much likelier something is among float16 scales than
// among float32 ones. The low half of a float32 is as good as random, but a float16 scale, which
// NNTrainer makes from its group's largest magnitude, is positive and near its neighbour.
int evidence_of_two_halves(std::uint32_t word) {
  constexpr int one = 0x3c00;  // the scale of a group of zeros
  constexpr int infinite = 0x7c00;
  constexpr int octave = 0x400;
  const auto low = static_cast<int>(word & 0xffff);
  const auto high = static_cast<int>(word >> 16);
  if (low == 0 || low >= infinite || high >= infinite) return -10;
  if (low == high || low == one || ((low | high) & 0xff) == 0) return 12;
  if (high == one) return 6;
  const int octaves_apart = std::abs(low - high) / octave;
  if (octaves_apart < 1) return 4;
  if (octaves_apart < 3) return 1;
  return octaves_apart < 8 ? -1 : -4;
}

bool are_half_scales(std::string_view scales) {
  std::vector<std::uint32_t> words = words_in(scales);
  std::erase(words, 0);
  if (words.empty()) return false;
  // Scales lie around 2^-6. Read as float32, a pair of those is 2^-55.
  std::sort(words.begin(), words.end());
  const int exponent = static_cast<int>(words[words.size() / 2] >> 23 & 0xff) - 127;
  std::int64_t evidence = std::clamp(std::abs(exponent + 6) - 14, -10, 8);
  // A scale that is repeated, or doubled, tells nothing new.
  std::vector<bool> is_seen(0x10000);
  for (const std::uint32_t word : words) {
    if (!is_seen[word & 0xffff]) evidence += evidence_of_two_halves(word);
    is_seen[word & 0xffff] = true;
  }
  return evidence > 0;
}

// To fit the variant, a float32 bias must start with a number whose low half is 0 or 1. Training
// hardly ever gives one; round numbers do, and then the others are round too.
bool is_quantized_bias(std::string_view file, const VariantTensor& bias) {
  const auto is_scale = [](std::uint32_t word) {
    const auto scale = bit_cast<float>(word);
    return scale > 0 && scale < 0x1p24F;
  };
  const auto is_round = [](std::uint32_t word) {
    const float size = magnitude(bit_cast<float>(word));
    return (word & 0xffff) == 0 && (size == 0 || (size > 0x1p-24F && size < 0x1p24F));
  };
  const auto scales = words_in(bias.scales);
  const auto floats = words_in(file.substr(bias.offset, 4 * bias.saved->shape.count()));
  return std::any_of(scales.begin(), scales.end(), is_scale) &&
         !std::all_of(floats.begin(), floats.end(), is_round);
}

}  // namespace

void refuse_nntrainer_variants(std::string_view file, const std::vector<SavedTensor>& tensors,
                               const std::function<bool(std::string_view)>& may_follow) {
  for (const FileVariant& variant : {FileVariant{true}, {false, 32}, {false, 64}, {false, 128}}) {
    const auto found = tensors_that_differ(file, tensors, variant, may_follow);
    if (!found) continue;
    for (const VariantTensor& tensor : *found) {
      if (variant.quantized_biases ? !is_quantized_bias(file, tensor)
                                   : !are_half_scales(tensor.scales)) {
        continue;
      }
      fail(Fault::unsupported, "the tensor ", tensor.saved->shape, " at offset ", tensor.offset,
           variant.quantized_biases
               ? " looks like a quantized bias, as NNTrainer saved them before"
               : " looks like QINT4 with scales of two bytes, as NNTrainer has saved it since",
           " September 2025, which cannot be read; save the weights as FP32");
    }
  }
}

}  // namespace kvant::core::ini
