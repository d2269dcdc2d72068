#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/fake_quantize.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "test/backends/cuda/cases.h"

namespace kvant::core::testing {
namespace {

class CudaLayers : public CudaTest {
 protected:
  // Runs `check` on that many seeds.
  void repeat(int count, const std::function<::testing::AssertionResult()>& check) {
    for (int seed = 0; seed < count; ++seed) {
      random_ = Random(seed);
      EXPECT_TRUE(check()) << "seed " << seed;
    }
  }

  DType any_type() {
    return random_.pick({DType::int8, DType::uint8, DType::int8, DType::int16, DType::uint16,
                         DType::float32, DType::float32, DType::float16});
  }
  Encoding any_encoding() { return random_encoding(random_, any_type()); }
  std::int64_t any_axis(const Shape& shape) { return random_.integer(0, shape.rank() - 1); }

  Shape any_shape(std::int64_t rank = 3) {
    Ints dims(rank);
    for (std::int64_t& size : dims) size = random_.integer(3, 6);
    dims.back() = random_.pick({3, 4, 16, 19, 48});
    return dims;
  }

  Shape broadcast_from(const Shape& shape) {
    Ints dims = shape.dims();
    for (std::int64_t& size : dims) size = random_.integer(0, 2) == 0 ? 1 : size;
    return dims;
  }

  // Floats sometimes hold the values that processors disagree on.
  QuantizedTensor any_values(const Shape& shape) {
    QuantizedTensor values = random_reals(random_, any_type(), shape);
    if (values.codes().dtype() != DType::float32 || random_.flip()) return values;
    for (const float odd : {0.0F, -0.0F, 1e-40F, 3e38F, infinity, -infinity, not_a_number()}) {
      values.codes().data<float>()[random_.integer(0, shape.count() - 1)] = odd;
    }
    return values;
  }

  ::testing::AssertionResult matches(const Layer& layer, const Shape& shape) {
    const QuantizedTensor x = any_values(shape);
    return matches_on_device(
        layer, {x},
        random_.integer(0, 3) == 0 ? Encoding{x.codes().dtype(), x.params()} : any_encoding());
  }

  Random random_{0};
};

TEST_F(CudaLayers, EveryFunctionOfOneValue) {
  for (int op = 0; op < unary_op_count; ++op) {
    SCOPED_TRACE(op);
    repeat(12, [&] { return matches(Unary{{static_cast<UnaryOp>(op), 0.2F, 0.7F}}, any_shape()); });
  }
}

TEST_F(CudaLayers, TablesOfEveryWidth) {
  repeat(20, [&] {
    const DType dtype = random_.pick({DType::int8, DType::int16, DType::float32, DType::int64});
    DeviceCase sample;
    const ValueIds operands = {sample.input(random_.tensor(DType::int8, any_shape())),
                               sample.constant(random_.tensor(dtype, {256}))};
    return matches_on_device(sample.output(sample.layer(Lookup{}, operands, {dtype})));
  });
}

TEST_F(CudaLayers, ConversionsBetweenAllSchemes) {
  repeat(200, [&]() {
    const Shape shape = any_shape();
    const auto encoding = [&]() -> Encoding {
      const DType dtype =
          random_.flip() ? any_type() : random_.pick({DType::int4, DType::uint4, DType::int32});
      if (is_float(dtype) || random_.flip()) return random_encoding(random_, dtype);
      const int axis = static_cast<int>(any_axis(shape));
      const std::int64_t block = random_.pick({0, 2, 5});
      QuantParams::Scales scales(
          block == 0 ? shape[axis] : shape.with(axis, divide_up(shape[axis], block)).count());
      QuantParams::ZeroPoints zero_points(scales.size());
      for (float& scale : scales) scale = random_.real(-0.1F, 0.3F);
      for (std::int32_t& zero_point : zero_points)
        zero_point = static_cast<std::int32_t>(random_.integer(0, 7));
      return {dtype, block == 0 ? QuantParams::per_axis(axis, scales, zero_points)
                                : QuantParams::per_block(axis, block, scales, zero_points)};
    };
    const Encoding from = encoding();
    const Encoding to = encoding();
    return matches_on_device(Convert{}, {{random_.tensor(from.dtype, shape), from.quant}}, to);
  });
}

TEST_F(CudaLayers, BroadcastArithmetic) {
  repeat(400, [&] {
    const auto op = static_cast<BinaryOp>(
        random_.integer(0, random_.flip() ? 2 : static_cast<int>(BinaryOp::truncated_remainder)));
    const Binary layer{op, random_.flip() ? Clamp{} : Clamp{-0.5F, 1}};
    const Shape shape = any_shape();
    const std::vector inputs = {any_values(broadcast_from(shape)),
                                any_values(broadcast_from(shape))};
    return matches_on_device(layer, inputs, any_encoding());
  });
}

TEST_F(CudaLayers, Pooling) {
  repeat(200, [&] {
    const Shape shape = any_shape(random_.integer(3, 5));
    Pooling layer{.kind = random_.pick({Pooling::Kind::max, Pooling::Kind::average}),
                  .round_up = random_.flip(),
                  .count_padding = random_.flip(),
                  .clamp = random_.flip() ? Clamp{} : Clamp{0, 1}};
    const bool global = random_.integer(0, 3) == 0;
    for (int axis = 1; axis < shape.rank() - 1; ++axis) {
      layer.window.size.push_back(global ? shape[axis] : random_.integer(1, 3));
      layer.window.strides.push_back(random_.integer(1, 2));
      layer.window.dilations.push_back(layer.window.size.back() == 2 ? random_.integer(1, 2) : 1);
      layer.window.pads_before.push_back(global ? 0 : random_.integer(0, 1));
      layer.window.pads_after.push_back(global ? 0 : random_.integer(0, 1));
    }
    return matches(layer, shape);
  });
}

TEST_F(CudaLayers, Reductions) {
  repeat(200, [&] {
    const Shape shape = any_shape(4);
    const Reduce layer{static_cast<Reduce::Kind>(random_.integer(0, 4)),
                       {any_axis(shape), any_axis(shape)},
                       random_.flip()};
    return matches(layer, shape);
  });
  repeat(40, [&] {
    const Shape shape = any_shape();
    const ArgExtreme layer{any_axis(shape), random_.flip(), random_.flip()};
    const QuantizedTensor x = any_values(shape);
    return matches_on_device(layer, {x}, {random_.pick({DType::int32, DType::int64})});
  });
}

TEST_F(CudaLayers, Softmax) {
  repeat(100, [&] {
    const Shape shape = any_shape();
    return matches(Softmax{any_axis(shape), random_.flip(), random_.real(0.5F, 2), random_.flip()},
                   shape);
  });
}

TEST_F(CudaLayers, Normalization) {
  repeat(100, [&] {
    const Shape shape = any_shape();
    const std::int64_t first = any_axis(shape);
    const Normalization layer{static_cast<Normalization::Kind>(random_.integer(0, 2)), first,
                              random_.integer(first, 2)};
    std::vector inputs = {any_values(shape), any_values(broadcast_from(shape)),
                          any_values(broadcast_from(shape))};
    inputs.erase(inputs.begin() + random_.integer(1, 3), inputs.end());
    return matches_on_device(layer, inputs, any_encoding());
  });
}

TEST_F(CudaLayers, FakeQuantizationOfAnyType) {
  repeat(30, [&] {
    return matches(FakeQuantize{{{-1, 0, -0.3F}, {1, 0, 2}, 1, random_.integer(2, 16)}}, {5, 3, 7});
  });
}

TEST_F(CudaLayers, Resize) {
  repeat(200, [&] {
    const Shape shape = any_shape(4);
    Resize layer{static_cast<Resize::Mode>(random_.integer(0, 1)),
                 static_cast<Resize::Grid>(random_.integer(0, 5)),
                 static_cast<Resize::Nearest>(random_.integer(0, 3)),
                 {},
                 shape.dims()};
    for (int i = 0; i < 3; ++i) {
      const std::int64_t size = random_.integer(7, 11);
      layer.sizes[any_axis(shape)] = size;
    }
    return matches(layer, shape);
  });
}

TEST_F(CudaLayers, DataMovement) {
  repeat(200, [&] {
    const Shape shape = any_shape();
    const DType dtype = random_.pick({DType::int8, DType::uint16, DType::float32, DType::int64});
    const std::int64_t axis = any_axis(shape);
    const std::int64_t margin = random_.pick({0, 1, 2});
    const auto layer = random_.pick<Layer>({
        Concat{axis},
        Pad{static_cast<Pad::Mode>(random_.integer(0, 4)), {1, 0, margin}, {0, 2, margin}, {}, 3},
        Slice{{margin}, {99}, {axis}, {random_.integer(1, 2)}},
        Slice{{-1}, {-99}, {axis}, {-1}},
        Transpose{random_.pick<Ints>({{1, 0, 2}, {2, 0, 1}, {0, 2, 1}})},
        Tile{{2, 1, margin + 1}},
        Reshape{.dims = {-1}},
    });
    std::vector<QuantizedTensor> inputs = {random_.tensor(dtype, shape)};
    if (layer.as<Concat>() != nullptr)
      inputs.emplace_back(random_.tensor(dtype, shape.with(axis, 4)));
    return matches_on_device(layer, inputs, {dtype});
  });
}

TEST_F(CudaLayers, GatherAtConstantIndexes) {
  repeat(40, [&] {
    const Shape shape = any_shape();
    const QuantizedTensor x = any_values(shape);
    DeviceCase sample;
    const ValueIds operands = {
        sample.input(x), sample.constant(Tensor::of_ints(DType::int64, {2, 2}, {2, -1, 0, 2}))};
    const Encoding output =
        random_.flip() ? Encoding{x.codes().dtype(), x.params()} : any_encoding();
    return matches_on_device(
        sample.output(sample.layer(Gather{any_axis(shape)}, operands, output)));
  });
}

}  // namespace
}  // namespace kvant::core::testing
