#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/matmul.h"

namespace kvant::core {
namespace {

using ColumnValues = std::vector<float>;

bool all_finite(const ColumnValues& values) {
  return std::all_of(values.begin(), values.end(), [](float x) { return is_finite(x); });
}

bool can_scale(const TensorType& type, int axis) {
  if (!type.quant) return type.dtype == DType::float32 || is_8_bit(type.dtype);
  return type.quant.is_per_tensor() || (type.quant.block_size() == 0 && type.quant.axis() == axis);
}

// Codes stay as they are, under other scales. Null if a result would not be finite.
std::optional<QuantizedTensor> scaled_along(const QuantizedTensor& tensor, int axis,
                                            const ColumnValues& factors) {
  const Shape& shape = tensor.codes().shape();
  if (is_float(tensor.codes().dtype())) {
    const Tensor result(DType::float32, shape);
    const AxisRows lines(shape, axis);
    const float* from = tensor.codes().data<float>();
    float* to = result.data<float>();
    for (std::int64_t row = 0; row < lines.outer * lines.length; ++row) {
      const float factor = factors[row % lines.length];
      for (std::int64_t i = 0; i < lines.inner; ++i) *to++ = *from++ * factor;
    }
    const float* first = result.data<float>();
    if (!std::all_of(first, first + shape.count(), [](float x) { return is_finite(x); })) return {};
    return QuantizedTensor(result);
  }
  const QuantParams& params = tensor.params();
  ColumnValues scales = factors;
  for (std::int64_t i = 0; i < std::ssize(scales); ++i) scales[i] *= params.scale(i);
  if (!all_finite(scales)) return std::nullopt;
  const bool is_uniform = params.scales().size() == 1 &&
                          std::count(scales.begin(), scales.end(), scales[0]) == std::ssize(scales);
  return QuantizedTensor(tensor.codes(),
                         is_uniform ? QuantParams::per_tensor(scales[0], params.zero_point())
                                    : QuantParams::per_axis(axis, scales, params.zero_points()));
}

// Folds what follows one product with constant weights.
class ScalingFolder {
 public:
  ScalingFolder(Graph& graph, const UseDef& use_def, Node& node, int axis)
      : graph_(graph),
        use_def_(use_def),
        node_(node),
        axis_(axis),
        columns_(graph[node.inputs[1]].shape[axis]),
        owns_weights_(use_def.only_reader(node.inputs[1]) == &node) {}

  bool run() {
    if (is_followed_by_long_chain()) return false;
    bool changed = false;
    while (fold_next()) changed = true;
    return changed;
  }

 private:
  // Each step may copy the weights, and real models have only a few.
  bool is_followed_by_long_chain() const {
    constexpr int most_steps = 16;
    ValueId id = node_.outputs[0];
    for (int step = 0; step <= most_steps; ++step) {
      const Node* reader = use_def_.only_reader(id);
      if (layer_of<Binary>(reader, 2) == nullptr ||
          !column_constant(reader->inputs[reader->inputs[0] == id ? 1 : 0])) {
        return false;
      }
      id = reader->outputs[0];
    }
    return true;
  }

  bool fold_next() {
    const ValueId result = node_.outputs[0];
    GemmOptions options = *gemm_options(node_);
    Node* reader = use_def_.only_reader(result);
    const auto* binary = layer_of<Binary>(reader, 2);
    if (binary == nullptr || !is_float32(graph_, result) || !options.clamp.is_open()) return false;
    const bool is_first = reader->inputs[0] == result;
    const std::optional<QuantizedTensor> operand =
        column_constant(reader->inputs[is_first ? 1 : 0]);
    if (!operand || !apply_to_weights(binary->op, is_first, *operand)) return false;
    options.clamp = binary->clamp;
    set_gemm_options(node_, options);
    take_over(node_, *reader);
    return true;
  }

  bool apply_to_weights(BinaryOp op, bool result_is_first, const QuantizedTensor& operand) {
    ColumnValues values = dequantize(operand).to_floats();
    values.resize(columns_, float{values[0]});
    if (op == BinaryOp::add && !has_bias() && operand.codes().shape() == Shape{columns_}) {
      return set_bias(operand);
    }
    if (op == BinaryOp::subtract && result_is_first) {
      for (float& value : values) value = -value;
    } else if (op == BinaryOp::divide && result_is_first) {
      for (float& value : values) value = 1 / value;
    } else if (op != BinaryOp::add && op != BinaryOp::multiply) {
      return false;
    }
    if (!all_finite(values)) return false;
    return op == BinaryOp::add || op == BinaryOp::subtract ? add(values) : multiply(values);
  }

  // A constant, perhaps still as codes, that has one value or one for each column.
  std::optional<QuantizedTensor> column_constant(ValueId id) const {
    if (const Node* maker = use_def_.producer(id);
        maker != nullptr && dequantizes(graph_, *maker)) {
      id = maker->inputs[0];
    }
    const Value& value = graph_[id];
    const Value& result = graph_[node_.outputs[0]];
    int rank = node_.layer.as<MatMul>() != nullptr ? 1 : graph_[node_.inputs[1]].shape.rank();
    if (result.has_rank()) rank = result.shape.rank();
    if (!value.constant || !value.is_real() || value.shape.rank() > rank) return std::nullopt;
    if (value.count() != 1 && (value.count() != columns_ || value.shape[-1] != columns_)) return {};
    return graph_.constant(id);
  }

  bool has_bias() const { return node_.inputs.size() > 2 && node_.inputs[2] != no_value; }

  bool has_usable_bias() const {
    const Value& bias = graph_[node_.inputs[2]];
    return bias.constant && bias.is_real() && bias.shape == Shape{columns_};
  }

  bool set_bias(const QuantizedTensor& bias) {
    node_.inputs.resize(std::max<std::size_t>(node_.inputs.size(), 3), no_value);
    node_.inputs[2] = graph_.add_constant(bias, graph_[node_.outputs[0]].name + " bias");
    return true;
  }

  bool add(ColumnValues addends) {
    if (has_bias()) {
      if (!has_usable_bias()) return false;
      const ColumnValues earlier = dequantize(graph_.constant(node_.inputs[2])).to_floats();
      for (std::size_t i = 0; i < addends.size(); ++i) addends[i] += earlier[i];
    }
    return set_bias(Tensor::of_floats({columns_}, addends));
  }

  bool multiply(const ColumnValues& factors) {
    const Value& weights = graph_[node_.inputs[1]];
    if (!can_scale(weights, axis_) || (is_float(weights.dtype) && !owns_weights_)) return false;
    std::optional<QuantizedTensor> bias;
    if (has_bias()) {
      if (!has_usable_bias() || !can_scale(graph_[node_.inputs[2]], 0)) return false;
      bias = scaled_along(graph_.constant(node_.inputs[2]), 0, factors);
      if (!bias) return false;
    }
    const auto scaled = scaled_along(graph_.constant(node_.inputs[1]), axis_, factors);
    if (!scaled) return false;
    node_.inputs[1] = graph_.add_constant(*scaled, weights.name);
    return !bias || set_bias(*bias);
  }

  Graph& graph_;
  const UseDef& use_def_;
  Node& node_;
  int axis_;
  std::int64_t columns_;
  bool owns_weights_;
};

}  // namespace

bool fold_scaling(Graph& graph) {
  const auto is_open_gemm = [&](const Node& node) {
    return gemm_options(node) != nullptr && is_float32(graph, node.outputs[0]) &&
           graph[node.inputs[1]].constant && graph[node.inputs[1]].count() > 0;
  };
  if (!any_node(graph, is_open_gemm)) return false;
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    const std::optional<int> axis = is_open_gemm(node) ? column_axis(graph, node) : std::nullopt;
    if (axis && ScalingFolder(graph, use_def, node, *axis).run()) sweep.note_change();
  });
}

}  // namespace kvant::core
