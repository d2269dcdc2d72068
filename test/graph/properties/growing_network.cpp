#include "test/graph/properties/growing_network.h"

#include <algorithm>

#include "graph/use_def.h"
#include "tensor/real_range.h"

namespace kvant::core::testing {
namespace {

constexpr std::int64_t most_activation_elements = 12'000;

QuantParams extreme_params(Random& random, DType dtype, float fitted_scale) {
  const float scale = random.pick({0.0F, -fitted_scale, 1e-42F, 1e-30F, 1e30F, fitted_scale * 1e-3F,
                                   fitted_scale * 300, fitted_scale});
  const std::int64_t zero_point =
      random.pick<std::int64_t>({lowest_code(dtype), highest_code(dtype), 0});
  return QuantParams::per_tensor(is_finite(scale) ? scale : 1, static_cast<int>(zero_point));
}

}  // namespace

GrowingNetwork::GrowingNetwork(std::uint64_t seed)
    : random_(seed),
      usual_dtype_(random_.pick(
          {DType::int8, DType::int8, DType::uint8, DType::uint8, DType::int16, DType::float32})),
      extremes_per_100_(random_.pick({0, 0, 15})) {
  const Shape shape{random_.integer(1, 2), random_.integer(1, 13), random_.integer(1, 13),
                    random_.pick({1, 3, 4, 7, 16, 19, 33})};
  for (std::int64_t i = random_.integer(1, 2); i > 0; --i) {
    const Tensor reals = random_.tensor(DType::float32, shape);
    const Encoding encoding = encoding_for(reals);
    const QuantizedTensor input = quantize(reals, encoding.dtype, encoding.quant);
    activations_.push_back(
        graph_.add_input(text("x", i), encoding.dtype, shape.dims(), encoding.quant));
    contents_[activations_.back()] = input;
    inputs_.push_back(input.codes());
  }
}

void GrowingNetwork::grow() {
  try {
    add_random_layer(*this, pick());
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid_argument && error.fault() != Fault::limit) throw;
  }
}

Graph GrowingNetwork::finish() {
  const UseDef use_def(graph_);
  for (const ValueId id : activations_) {
    if (use_def.readers(id).empty() || random_.integer(0, 9) == 0)
      graph_.add_output(text("y", id), id);
  }
  return graph_;
}

ValueId GrowingNetwork::constant(const QuantizedTensor& tensor) {
  const ValueId id = graph_.add_constant(tensor);
  contents_[id] = tensor;
  return id;
}

ValueId GrowingNetwork::pick() {
  if (random_.integer(0, 2) > 0) return activations_.back();
  return activations_[random_.integer(0, std::ssize(activations_) - 1)];
}

ValueId GrowingNetwork::pick(const std::function<bool(const Value&)>& test, ValueId fallback) {
  ValueIds fitting;
  std::copy_if(activations_.begin(), activations_.end(), std::back_inserter(fitting),
               [&](ValueId id) { return id != fallback && test(graph_[id]); });
  return fitting.empty() ? fallback : fitting[random_.integer(0, std::ssize(fitting) - 1)];
}

Encoding GrowingNetwork::encoding_for(const Tensor& reals) {
  const DType dtype = random_.integer(0, 5) > 0
                          ? usual_dtype_
                          : random_.pick({DType::int8, DType::uint8, DType::int16, DType::uint16,
                                          DType::float32, DType::float32});
  if (is_float(dtype)) return {};
  RealRange range;
  for (const float real : reals.to_floats()) {
    if (is_finite(real)) range.include({real * 0.8F, real * 0.8F});  // so that some are clipped
  }
  const QuantParams fitted = params_for_range(range, dtype, random_.integer(0, 3) == 0);
  if (random_.integer(1, 100) > extremes_per_100_) return {dtype, fitted};
  return {dtype, extreme_params(random_, dtype, fitted.scale())};
}

std::vector<QuantizedTensor> GrowingNetwork::contents_of(const ValueIds& ids) const {
  std::vector<QuantizedTensor> tensors(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) tensors[i] = contents_.at(ids[i]);
  return tensors;
}

ValueId GrowingNetwork::compute(const Layer& layer, const ValueIds& inputs) {
  return add(layer, inputs, {encoding_for(testing::compute(layer, contents_of(inputs)).codes())});
}

ValueId GrowingNetwork::move(const Layer& layer, const ValueIds& inputs, std::size_t outputs) {
  const Value& first = graph_[inputs[0]];
  return add(layer, inputs, std::vector(outputs, Encoding{first.dtype, first.quant}));
}

ValueId GrowingNetwork::add(const Layer& layer, const ValueIds& inputs,
                            const std::vector<Encoding>& outputs) {
  const std::vector<QuantizedTensor> results = compute_all(layer, contents_of(inputs), outputs);
  for (const QuantizedTensor& result : results) {
    const std::int64_t count = result.codes().count();
    if (count == 0 || count > most_activation_elements) fail(Fault::limit, "an unwanted size");
  }
  ValueIds ids;
  for (const QuantizedTensor& result : results) {
    ids.push_back(graph_.add_value(result.codes().dtype(), result.params()));
    graph_.set_shape(ids.back(), result.codes().shape());
    contents_[ids.back()] = result;
    activations_.push_back(ids.back());
  }
  graph_.add_node(layer, inputs, ids, text(graph_.nodes.size()));
  return ids[0];
}

}  // namespace kvant::core::testing
