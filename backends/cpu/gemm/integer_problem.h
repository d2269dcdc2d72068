#pragma once

#include <array>

#include "backends/cpu/gemm/column_constants.h"
#include "backends/cpu/gemm/row_tiles.h"

namespace kvant::core::cpu {

// What every packed form of 8-bit weights depends on. Each algorithm's key adds its own to it.
struct IntegerWeightsKey {
  FilterView view;
  DType dtype;
  DotFormat format;
  std::array<std::int64_t, 5> sizes;
  std::vector<std::int32_t> zero_points;  // one, if all are the same

  bool operator==(const IntegerWeightsKey&) const = default;
};

// Exact sums of 8-bit codes and 8-bit weights, which fit int32.
struct IntegerProblem {
  ProblemShape shape;
  Filters filters;
  DType weight_dtype = DType::int8;
  SharedColumns columns;
  ByteCodes input;
  bool input_varies = false;  // then the packed weights must suit any zero point
  // If set, the output is codes; else it is the int32 sums with their integer biases.
  std::optional<ByteCodes> output;

  std::int64_t output_bytes() const { return output ? 1 : 4; }
  bool has_one_weight_zero_point() const;
  IntegerWeightsKey weights_key(const DotFormat& format) const;
};

// Outputs that have just been written, and so are still in L1.
struct Region {
  std::int64_t first_pixel = 0;
  std::int64_t pixels = 0;
  std::int64_t first_column = 0;
  std::int64_t columns = 0;
};

inline Region region_of(const RowTiles::Task& task, const Rows& rows,
                        const std::vector<Panel>& panels) {
  const std::int64_t first = panels[task.first_panel].first;
  const Panel& last = panels[task.end_panel - 1];
  return {task.first_pixel, rows.count, first, last.first + last.columns - first};
}

// Roughly: multiplying, scaling the sums, and fetching the weights.
double gemm_cycles(const ProblemShape& shape, const DotFormat& format, std::size_t weight_bytes);

struct IntegerCall {
  const void* input = nullptr;
  void* output = nullptr;
  // If not null: the code that pads each item of the batch, in place of the input's zero point.
  const std::uint8_t* padding = nullptr;
  const std::function<void(const Buffers&, const Region&)>* after = nullptr;
};

struct PreparedGemm {
  std::string kind;
  std::function<void(const Buffers&, const IntegerCall&)> run;
  std::vector<std::int32_t> column_sums;  // of the weights, less their zero points

  // From a function object that also has `column_sums()`.
  template <class Sums>
  static PreparedGemm of(std::string kind, Sums sums) {
    std::vector<std::int32_t> column_sums = sums.column_sums();
    return {std::move(kind), std::move(sums), std::move(column_sums)};
  }
};

// One way to compute an `IntegerProblem`.
struct IntegerAlgorithm {
  // Whether it takes this shape, and is quicker at it than those after it in the list.
  bool (*suits)(const MicroKernels&, const ProblemShape&, const Filters&);
  // What `prepare` will take from `WeightCache::allocate`, for the most part.
  std::int64_t (*packed_bytes)(const MicroKernels&, const ProblemShape&);
  // Packs the weights, and reserves scratch memory in the kernel. Gives nothing if it cannot take
  // these very weights.
  std::optional<PreparedGemm> (*prepare)(Context&, Kernel&, const IntegerProblem&);
  // The least that must be allowed.
  Packing packing = Packing::sparing;
};

extern const IntegerAlgorithm matvec_algorithm;  // gives only int32 sums
extern const IntegerAlgorithm depthwise_algorithm;
extern const IntegerAlgorithm winograd_algorithm;
extern const IntegerAlgorithm checked_algorithm;
extern const IntegerAlgorithm gemm_algorithm;  // takes everything

// By the first of those that will do.
PreparedGemm prepare_algorithm(Context& context, Kernel& kernel, const IntegerProblem& problem);
std::int64_t packed_bytes(const MicroKernels& kernels, const ProblemShape& shape,
                          const Filters& filters);

// How a format reads codes: what to XOR them with, and the number that the zero point then is.
struct FormattedInput {
  std::uint8_t flip = 0;
  std::int32_t zero_point = 0;

  FormattedInput(ByteCodes codes, const DotFormat& format)
      : flip(format.signed_activations ? codes.flip ^ 0x80 : codes.flip),
        zero_point(codes.zero_point - (format.signed_activations ? 128 : 0)) {}

  std::uint8_t padding(const IntegerCall& call, std::int64_t item) const {
    return static_cast<std::uint8_t>(call.padding != nullptr ? call.padding[item] ^ flip
                                                             : zero_point);
  }
};

// The arrays behind `ColumnTerms`, with the input's zero point folded into the start of each sum.
class ColumnArrays {
 public:
  // The columns are laid out `repeats` times over.
  ColumnArrays(const IntegerProblem& problem, const DotFormat& format,
               const std::vector<std::int32_t>& column_sums, std::int64_t repeats = 1);

  ColumnTerms from(std::int64_t column) const {
    return {start_.as<std::int32_t>() + column, codes_ ? multiplier_.as<float>() + column : nullptr,
            bias_.as<float>() + column, codes_.value_or(ByteCodes{}), has_bias_};
  }

 private:
  Bytes start_;
  Bytes multiplier_;
  Bytes bias_;
  bool has_bias_ = false;
  std::optional<ByteCodes> codes_;
};

}  // namespace kvant::core::cpu
