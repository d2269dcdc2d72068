#include <algorithm>
#include <cmath>

#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"
#include "layers/shape/pad.h"
#include "layers/shape/transpose.h"
#include "tensor/real_range.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

// A value of the graph, with its contents in float64.
struct Exact {
  ValueId id = no_value;
  Shape shape;
  std::vector<double> reals;
};

// Builds a channels-first network the way exporters spell it, which gives every lowering pass
// something to do, and evaluates it in float64 on the way.
class SpeltOutNetwork {
 public:
  explicit SpeltOutNetwork(std::uint64_t seed) : random_(seed) {
    const Shape shape{random_.integer(1, 2), random_.integer(2, 9), random_.integer(3, 6),
                      random_.integer(4, 7)};
    input_ = {random_.tensor(DType::uint8, shape), random_.activation(DType::uint8)};
    // With a dynamic batch, the passes first run without shapes.
    Ints dims = shape.dims();
    if (random_.flip()) dims[0] = dynamic_size;
    result_ = dequantized(graph_.add_input("x", DType::uint8, dims, input_.params()), input_);
    for (std::int64_t blocks = random_.integer(1, 6); blocks > 0; --blocks)
      result_ = block(result_);
  }

  const std::vector<double>& expected() const { return result_.reals; }

  QuantizedTensor run(const Encoding& encoding) const {
    Graph graph = graph_;
    graph.add_output("y", graph.add_layer(Convert{}, {result_.id}, encoding.dtype, encoding.quant));
    return run_graph(graph, {input_.codes()})[0];
  }

 private:
  Exact block(const Exact& x) {
    const Shape by_channel{x.shape[1], 1, 1};
    switch (random_.integer(0, 8)) {
      case 0:
        return add(multiply(x, constant(by_channel)), constant(by_channel));
      case 1:
        return unary({UnaryOp::clamp, 0, 1.5F}, x, [](double v) { return clamped(v, 0.0, 1.5); });
      case 2:
        return multiply(
            x, unary({UnaryOp::sigmoid}, x, [](double v) { return 1 / (1 + std::exp(-v)); }));
      case 3: {
        const Exact erf = unary({UnaryOp::erf}, divide(x, scalar(1.41421356F)),
                                [](double v) { return std::erf(v); });
        return multiply(multiply(x, add(erf, scalar(1))), scalar(0.5F));
      }
      case 4:
        return normalized(x);
      case 5:
        return add(dense(x), constant({x.shape[3]}));
      case 6:
        return add(x, convolved(x, x.shape[1]));
      default:
        return convolved(x, random_.integer(2, 9));
    }
  }

  Exact convolved(const Exact& x, std::int64_t filters) {
    const Exact padded = moved(Pad{.before = {0, 0, 1, 1}, .after = {0, 0, 1, 1}}, x);
    const Exact from = moved(Transpose{{0, 2, 3, 1}}, padded);
    const std::int64_t channels = x.shape[1];
    const Exact w = weights({filters, 3, 3, channels}, 0);
    Exact y = node(Convolution{}, {from.id, w.id}, {x.shape[0], x.shape[2], x.shape[3], filters});
    const Ints pixel_strides = from.shape.strides();
    for (std::int64_t i = 0; i < y.shape.count(); ++i) {
      const std::int64_t corner =
          strided_offset(i, y.shape, {pixel_strides[0], pixel_strides[1], pixel_strides[2], 0});
      for (std::int64_t k = 0; k < 9 * channels; ++k) {
        y.reals[i] +=
            from.reals[corner + k / (3 * channels) * pixel_strides[1] + k % (3 * channels)] *
            w.reals[i % filters * 9 * channels + k];
      }
    }
    return moved(Transpose{{0, 3, 1, 2}}, y);
  }

  Exact dense(const Exact& x) {
    const std::int64_t width = x.shape[3];
    const Exact w = weights({width, width}, 1);
    Exact y = node(MatMul{}, {x.id, w.id}, x.shape);
    for (std::int64_t i = 0; i < y.shape.count(); ++i) {
      for (std::int64_t k = 0; k < width; ++k) {
        y.reals[i] += x.reals[i - i % width + k] * w.reals[k * width + i % width];
      }
    }
    return y;
  }

  Exact normalized(const Exact& x) {
    const Exact centred = binary(BinaryOp::subtract, x, row_means(x), std::minus<>());
    const Exact variance = add(row_means(multiply(centred, centred)), scalar(0.1F));
    return divide(centred, unary({UnaryOp::sqrt}, variance, [](double v) { return std::sqrt(v); }));
  }

  Exact row_means(const Exact& x) {
    Exact y = node(Reduce{Reduce::Kind::mean, {-1}}, {x.id}, x.shape.with(3, 1));
    for (std::int64_t i = 0; i < x.shape.count(); ++i) {
      y.reals[i / x.shape[3]] += x.reals[i] / static_cast<double>(x.shape[3]);
    }
    return y;
  }

  Exact moved(const Layer& layer, const Exact& x) {
    Operands operands{{Operand{{DType::int64, x.shape}}}, {Operand{{DType::int64}}}};
    const std::optional<Copies> copies = layer.resolve(operands).copies(operands);
    Exact y = node(layer, {x.id}, operands.output().shape);
    for (const Copy& move : copies->list) {
      if (move.input == 0) move.copy.run(DType::int64, x.reals.data(), y.reals.data());
    }
    return y;
  }

  Exact unary(const UnaryFunction& function, const Exact& x, double (*exactly)(double)) {
    Exact y = node(Unary{function}, {x.id}, x.shape);
    std::transform(x.reals.begin(), x.reals.end(), y.reals.begin(), exactly);
    return y;
  }

  Exact binary(BinaryOp op, const Exact& a, const Exact& b,
               const std::function<double(double, double)>& exactly) {
    Exact y = node(Binary{op}, {a.id, b.id}, a.shape);
    const BroadcastIndex in_b(b.shape, a.shape);
    for (std::int64_t i = 0; i < a.shape.count(); ++i)
      y.reals[i] = exactly(a.reals[i], b.reals[in_b(i)]);
    return y;
  }
  Exact add(const Exact& a, const Exact& b) { return binary(BinaryOp::add, a, b, std::plus<>()); }
  Exact multiply(const Exact& a, const Exact& b) {
    return binary(BinaryOp::multiply, a, b, std::multiplies<>());
  }
  Exact divide(const Exact& a, const Exact& b) {
    return binary(BinaryOp::divide, a, b, std::divides<>());
  }

  Exact node(const Layer& layer, const ValueIds& inputs, const Shape& shape) {
    return {graph_.add_layer(layer, inputs, DType::float32), shape,
            std::vector<double>(shape.count())};
  }

  static Exact known(ValueId id, const QuantizedTensor& tensor) {
    const std::vector<float> reals = dequantize(tensor).to_floats();
    return {id, tensor.codes().shape(), {reals.begin(), reals.end()}};
  }
  Exact dequantized(ValueId codes, const QuantizedTensor& tensor) {
    return known(graph_.add_layer(Convert{}, {codes}, DType::float32), tensor);
  }
  Exact constant_of(const Tensor& tensor) { return known(graph_.add_constant(tensor), tensor); }
  Exact constant(const Shape& shape) {
    return constant_of(random_.tensor(DType::float32, shape, 1.5F));
  }
  Exact scalar(float value) { return constant_of(Tensor::of_floats({}, {value})); }

  Exact weights(const Shape& shape, int axis) {
    if (random_.flip()) return constant_of(random_.tensor(DType::float32, shape, 0.4F));
    const QuantizedTensor codes(
        random_.tensor(DType::int8, shape),
        QuantParams::per_axis(axis,
                              random_.tensor(DType::float32, {shape[axis]}, 0.004F).to_floats()));
    return dequantized(graph_.add_constant(codes), codes);
  }

  Random random_;
  Graph graph_;
  QuantizedTensor input_;
  Exact result_;
};

TEST(Lowering, StaysWithinRoundingOfFloat64OnRandomNetworks) {
  for (int seed = 0; seed < 300; ++seed) {
    const SpeltOutNetwork network(seed);
    const std::vector<double>& expected = network.expected();
    double peak = 1;
    for (const double real : expected) peak = max(peak, std::abs(real));
    // Some hundred float32 roundings, each of at most 2^-24 of the largest value.
    const double float_slack = peak * 0x1p-16;
    const auto size = static_cast<float>(peak);
    const QuantParams codes = params_for_range({-size, size}, DType::int8, true);
    for (const Encoding& encoding : {Encoding{}, Encoding{DType::int8, codes}}) {
      const std::vector<float> actual = dequantize(network.run(encoding)).to_floats();
      ASSERT_EQ(actual.size(), expected.size());
      for (std::size_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], float_slack + (encoding.quant ? codes.scale() / 2 : 0))
            << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace kvant::core::testing
