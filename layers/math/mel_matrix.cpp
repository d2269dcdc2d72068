#include "layers/math/mel_matrix.h"

#include <algorithm>

#include "base/limits.h"
#include "tensor/elements.h"
#include "tensor/math.h"

namespace kvant::core {
namespace {

void write_mel_filters(std::int64_t bands, std::int64_t length, double rate, float lowest,
                       float highest, float* matrix) {
  require(rate > 0 && lowest >= 0 && lowest <= highest && is_finite(highest),
          "it has frequencies from ", lowest, " to ", highest,
          "; expected a range from 0 up, and a positive sample rate");
  // Mels are proportional to this logarithm.
  const double first = math::wide_log2(1 + lowest / 700.0);
  const double step =
      (math::wide_log2(1 + highest / 700.0) - first) / static_cast<double>(bands + 2);
  const auto bin_of = [&](std::int64_t edge) {
    const double hertz = 700 * (math::wide_exp2(first + step * static_cast<double>(edge)) - 1);
    return static_cast<std::int64_t>(
        clamped(static_cast<double>(length + 1) * hertz / rate, 0.0, 0x1p62));
  };
  const std::int64_t bins = length / 2 + 1;
  std::fill_n(matrix, bins * bands, 0.0F);
  for (std::int64_t band = 0; band < bands; ++band) {
    const std::int64_t left = bin_of(band);
    const std::int64_t peak = bin_of(band + 1);
    const std::int64_t right = bin_of(band + 2);
    require(max(peak, right - 1) < bins, "its highest frequency ", highest,
            " is over half the sample rate");
    const auto share = [](std::int64_t part, std::int64_t whole) {
      return static_cast<float>(part) / static_cast<float>(whole);
    };
    for (std::int64_t bin = left; bin < peak; ++bin)
      matrix[bin * bands + band] = share(bin - left, peak - left);
    matrix[peak * bands + band] = 1;
    for (std::int64_t bin = peak + 1; bin < right; ++bin)
      matrix[bin * bands + band] = share(right - bin, right - peak);
  }
}

}  // namespace

void MelMatrix::infer(Operands& operands) {
  operands.expect(5, 5);
  for (std::size_t i = 0; i < 5; ++i) {
    const Operand& input = operands.input(i);
    require(input.count() == 1 && (i < 3 ? !input.is_real() : input.dtype == DType::float32),
            "input ", i, " is ", input, "; expected one ", i < 3 ? "integer" : "float32");
  }
  require(operands.output().dtype == DType::float32, "its output is ", operands.output().dtype,
          "; expected float32");
  const std::int64_t bands = operands.input(0).require_constant("its count of bands").to_ints()[0];
  const std::int64_t length = operands.input(1).require_constant("its length").to_ints()[0];
  require(length >= 1 && length <= max_elements, "its length is ", length, "; expected 1 to ",
          max_elements);
  operands.outputs[0].shape = {length / 2 + 1, bands};
}

Kernel MelMatrix::reference(const Operands& operands) const {
  return {.run = [bands = operands.output().shape[1], length_type = operands.input(1).dtype,
                  rate_type = operands.input(2).dtype](const Buffers& buffers) {
    write_mel_filters(bands, load_integer(length_type, buffers.input(1), 0),
                      static_cast<double>(load_integer(rate_type, buffers.input(2), 0)),
                      *buffers.input<float>(3), *buffers.input<float>(4), buffers.output<float>());
  }};
}

}  // namespace kvant::core
