#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"

namespace kvant::core {
namespace {

// The pattern: cast(product(codes - zero point, right)) * (scale * factor). The factor stays behind
// as a multiplication, for `fold_scaling`.
class DynamicFuser {
 public:
  explicit DynamicFuser(Graph& graph) : graph_(graph), use_def_(graph) {}

  // ONNX Runtime's first quantizers round a bias while running, and add it to the sums:
  // cast(sums + bias) * scale becomes cast(sums) * scale + cast(bias) * scale.
  bool move_bias_out(const Node& product) const {
    const ValueId sums = product.outputs[0];
    const Node* addition = use_def_.only_reader(sums);
    const Node* transpose = nullptr;
    if (graph_[sums].is_real() || !is_binary(addition, BinaryOp::add) ||
        find_quantizer(product.inputs[0], transpose) == nullptr)
      return false;
    const Node* cast = use_def_.only_reader(addition->outputs[0]);
    if (layer_of<Cast>(cast, 1) == nullptr || !is_float32(graph_, cast->outputs[0])) return false;
    Node* scaling = use_def_.only_reader(cast->outputs[0]);
    if (!is_binary(scaling, BinaryOp::multiply)) return false;
    const ValueId scale = scaling->inputs[scaling->inputs[0] == cast->outputs[0] ? 1 : 0];
    const auto scaled = [&](ValueId integers) {
      const ValueId floats = graph_.add_layer_near(*cast, Cast{}, {integers}, DType::float32);
      return graph_.add_layer_near(*scaling, scaling->layer, {floats, scale}, DType::float32);
    };
    scaling->inputs = {scaled(addition->inputs[0]), scaled(addition->inputs[1])};
    scaling->layer = addition->layer;
    return true;
  }

  bool absorb_cast(Node& product) const {
    const Value& sums = graph_[product.outputs[0]];
    Node* cast = use_def_.only_reader(product.outputs[0]);
    if (sums.is_real() || sums.dtype != DType::int32 || layer_of<Cast>(cast, 1) == nullptr ||
        !is_float32(graph_, cast->outputs[0]) || !are_bytes(product)) {
      return false;
    }
    take_over(product, *cast);
    return true;
  }

  bool absorb_quantization(Node& product) const {
    const ValueId sums = product.outputs[0];
    const GemmOptions& options = *gemm_options(product);
    Node* scaling = use_def_.only_reader(sums);
    const Value& right = graph_[product.inputs[1]];
    if (!is_float32(graph_, sums) || product.inputs.size() != 2 || !options.clamp.is_open() ||
        !is_binary(scaling, BinaryOp::multiply) || !is_8_bit(right.dtype) ||
        (right.quant && !has_integer_right(graph_, product, product.inputs[1]))) {
      return false;
    }
    const Node* transpose = nullptr;
    const Node* quantizer = find_quantizer(product.inputs[0], transpose);
    if (quantizer == nullptr) return false;
    ValueId& scale = scaling->inputs[scaling->inputs[0] == sums ? 1 : 0];
    if (scale == quantizer->outputs[1]) {
      take_over(product, *scaling);
    } else if (const ValueId factor = factor_beside(scale, quantizer->outputs[1]);
               factor != no_value) {
      scale = factor;
    } else {
      return false;
    }
    ValueId floats = quantizer->inputs[0];
    if (transpose != nullptr) {
      floats = graph_.add_layer_near(product, transpose->layer, {floats}, DType::float32);
    }
    product.inputs[0] = floats;
    set_gemm_options(product, {.dynamic = GemmOptions::Dynamic::per_tensor});
    return true;
  }

 private:
  // Sums of wider plain integers are meant to wrap around.
  bool are_bytes(const Node& product) const {
    const auto is_byte = [&](ValueId id) {
      const Node* maker = use_def_.producer(id);
      if (transpose_order(maker) != nullptr) maker = use_def_.producer(maker->inputs[0]);
      return is_8_bit(graph_[id].dtype) ||
             (is_binary(maker, BinaryOp::subtract) && is_8_bit(graph_[maker->inputs[0]].dtype));
    };
    return is_byte(product.inputs[0]) && is_byte(product.inputs[1]);
  }

  const Node* find_quantizer(ValueId centred, const Node*& transpose) const {
    const auto maker_of = [&](ValueId id) {
      const Node* maker = use_def_.producer(id);
      if (transpose != nullptr || transpose_order(maker) == nullptr) return maker;
      transpose = maker;
      return static_cast<const Node*>(use_def_.producer(maker->inputs[0]));
    };
    const Node* subtraction = maker_of(centred);
    if (!is_binary(subtraction, BinaryOp::subtract) || graph_[centred].dtype != DType::int16 ||
        graph_[centred].quant) {
      return nullptr;
    }
    const Node* outer = transpose;
    const Node* quantizer = maker_of(subtraction->inputs[0]);
    const ValueId codes = transpose != outer ? transpose->inputs[0] : subtraction->inputs[0];
    const bool matches = quantizer != nullptr &&
                         quantizer->layer.as<DynamicQuantize>() != nullptr &&
                         quantizer->inputs.size() == 1 && quantizer->inputs[0] != no_value &&
                         quantizer->outputs.size() == 3 && quantizer->outputs[0] == codes &&
                         quantizer->outputs[2] == subtraction->inputs[1];
    return matches ? quantizer : nullptr;
  }

  // The other operand, if `id` is `scale` times something.
  ValueId factor_beside(ValueId id, ValueId scale) const {
    const Node* maker = use_def_.producer(id);
    if (!is_binary(maker, BinaryOp::multiply) || !is_float32(graph_, id)) return no_value;
    if (maker->inputs[0] == scale) return maker->inputs[1];
    return maker->inputs[1] == scale ? maker->inputs[0] : no_value;
  }

  Graph& graph_;
  UseDef use_def_;
};

}  // namespace

bool fuse_dynamic_quantization(Graph& graph) {
  if (!contains<Cast, DynamicQuantize>(graph)) return false;
  const DynamicFuser fuser(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (gemm_options(node) == nullptr) return;
    if (fuser.move_bias_out(node)) return sweep.note_change();
    if (fuser.absorb_cast(node)) sweep.note_change();
    if (fuser.absorb_quantization(node)) sweep.note_change();
  });
}

}  // namespace kvant::core
