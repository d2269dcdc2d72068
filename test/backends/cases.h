#pragma once

#include "graph/graph.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {

// A small random graph with its inputs.
struct Case {
  explicit Case(std::uint64_t seed) : random(seed) {}

  // Now and then with a zero, tiny or negative scale.
  Encoding encoding(DType dtype, float range = 4);
  DType byte_type() { return random.pick({DType::int8, DType::uint8}); }
  // Mostly bytes, sometimes 16-bit codes or floats.
  DType any_type() {
    return random.pick({DType::int8, DType::uint8, DType::int8, DType::uint8, DType::int16,
                        DType::uint16, DType::float32, DType::float32});
  }
  // At, just below and just above the sizes of vectors and tiles, or anything up to `most`.
  std::int64_t size(std::int64_t most);

  ValueId input(const Encoding& encoding, const Shape& shape);
  ValueId constant(const Encoding& encoding, const Shape& shape);
  ValueId add(const Layer& layer, const ValueIds& operands, const Encoding& output);
  void finish(ValueId output) { graph.add_output("y", output); }

  Random random;
  Graph graph;
  std::vector<Tensor> inputs;
};

using CaseMaker = void (*)(Case&);

void convolution_case(Case& c);
void pointwise_case(Case& c);
void wide_3x3_case(Case& c);
void calm_gemm_case(Case& c);
void float_convolution_case(Case& c);
void volume_case(Case& c);
void computed_weights_case(Case& c);
void wide_matmul_case(Case& c);
void float_block_case(Case& c);
void power_case(Case& c);
void depthwise_case(Case& c);
void transposed_convolution_case(Case& c);
void fully_connected_case(Case& c);
void projections_case(Case& c);
void int4_matmul_case(Case& c);
void computed_matmul_case(Case& c);
void spelled_out_attention_case(Case& c);
void float_epilogue_case(Case& c);
void stem_case(Case& c);
void residual_block_case(Case& c);

void attention_case(Case& c);
void rotary_embedding_case(Case& c);

void block_matmul_case(Case& c);
void half_matmul_case(Case& c);
void paged_attention_case(Case& c);

void binary_case(Case& c);
void unary_case(Case& c);
void pooling_case(Case& c);
void reduce_case(Case& c);
void mask_case(Case& c);
void dynamic_quantize_case(Case& c);
void softmax_case(Case& c);
void normalization_case(Case& c);
void long_sum_case(Case& c);
void recurrent_case(Case& c);
void resize_case(Case& c);
void sampling_case(Case& c);
void movement_case(Case& c);

}  // namespace kvant::core::testing
