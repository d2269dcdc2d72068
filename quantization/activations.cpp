#include "quantization/activations.h"

#include <algorithm>
#include <utility>

#include "graph/lowering/rewriting.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "quantization/probe.h"
#include "quantization/treatment.h"

namespace kvant::core {
namespace {

// Logits in coarser steps, as under an attention mask, would give a softmax of noise.
constexpr float coarsest_logit_step = 0.25F;

class ActivationQuantizer {
 public:
  ActivationQuantizer(Graph& graph, ValueRanges ranges, DType dtype, const QuantizeOptions& options)
      : graph_(graph),
        dtype_(dtype),
        options_(options),
        ranges_(std::move(ranges)),
        demands_(graph.values.size()),
        float_dtypes_(graph.values.size()) {}

  void run(const std::vector<bool>& chosen) {
    const std::vector<bool> varies = find_varying_values(graph_);
    std::vector<Treatment> treatments(chosen.size(), Treatment::needs_floats);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (chosen[i] || node.layer.role() == Role::measures) {
        treatments[i] = treatment_of(graph_, node, varies);
      }
    }
    for (const Port& port : graph_.outputs) {
      (options_.quantize_outputs ? demands_[port.value].codes : demands_[port.value].floats) = true;
    }
    for (const State& state : graph_.states) demands_[state.next].floats = true;
    const UseDef use_def(graph_);
    for (std::size_t i = chosen.size(); i-- > 0;) {
      pass_demands_back(graph_.nodes[i], treatments[i], use_def);
    }

    for (const Port& port : graph_.inputs) {
      if (options_.quantize_inputs && has_range(port.value)) encode(port.value, params(port.value));
    }
    for (std::size_t i = 0; i < chosen.size(); ++i) rewrite(graph_.nodes[i], treatments[i]);
    for (Port& port : graph_.outputs) {
      port.value = options_.quantize_outputs ? as_codes(port.value) : as_floats(port.value);
    }
    for (State& state : graph_.states) state.next = as_floats(state.next);
  }

 private:
  // What a value's readers ask for. Those that take either ask for nothing.
  struct Demand {
    bool codes = false;
    bool floats = false;
  };

  bool has_range(ValueId id) const {
    return id != no_value && id < std::ssize(ranges_) && ranges_[id];
  }
  RealRange range(ValueId id) const { return ranges_[id].value_or(RealRange{}); }
  bool wants_codes(ValueId id) const {
    return has_range(id) && demands_[id].codes && !demands_[id].floats;
  }
  bool wants_codes(const Node& node) const {
    return std::any_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId id) { return wants_codes(id); });
  }
  bool is_encoded(ValueId id) const {
    return id != no_value && id < std::ssize(float_dtypes_) && float_dtypes_[id];
  }
  QuantParams params_for(const RealRange& reals) const {
    if (!is_16_bit(dtype_)) return params_for_range(reals, dtype_, false);
    // 16 bits can spare one for inputs that go beyond the samples.
    const float room = options_.ranges == QuantizeOptions::Ranges::min_max ? 2 : 1;
    return params_for_range({reals.lowest * room, reals.highest * room}, dtype_, true);
  }
  QuantParams params(ValueId id) const { return params_for(range(id)); }

  void pass_demands_back(const Node& node, Treatment treatment, const UseDef& use_def) {
    if (treatment == Treatment::ignores) return;
    const bool gives_codes = wants_codes(node);
    const auto* unary = node.layer.as<Unary>();
    const bool clamps = unary != nullptr && unary->function.op == UnaryOp::clamp;
    for (const ValueId id : node.inputs) {
      if (!has_range(id)) continue;
      if (treatment == Treatment::needs_floats ||
          (node.layer.as<Softmax>() != nullptr && params(id).scale() > coarsest_logit_step)) {
        demands_[id].floats = true;
        continue;
      }
      if (gives_codes || treatment == Treatment::multiplies) demands_[id].codes = true;
      if (!gives_codes) continue;
      // Codes that already have the output's parameters are not rounded a second time.
      RealRange shared = range(id);
      if (treatment == Treatment::copies || treatment == Treatment::selects) {
        for (const ValueId output : node.outputs) shared.include(range(output));
      } else if ((treatment == Treatment::joins || clamps) && use_def.only_reader(id) != nullptr) {
        shared = range(node.outputs[0]);
      }
      ranges_[id] = shared;
    }
  }

  void rewrite(Node& node, Treatment treatment) {
    const bool gives_codes = wants_codes(node);
    if (treatment == Treatment::multiplies) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        node.inputs[i] = i < 2 ? as_codes(node.inputs[i]) : as_floats(node.inputs[i]);
      }
      // A product that quantized its input while running no longer has to.
      if (graph_[node.inputs[0]].quant) set_gemm_options(node, {gemm_options(node)->clamp});
      if (gives_codes) encode(node.outputs[0], params(node.outputs[0]));
    } else if (treatment == Treatment::copies && gives_codes && has_range(node.inputs[0])) {
      node.inputs[0] = as_codes(node.inputs[0]);
      for (const ValueId id : node.outputs) encode(id, graph_[node.inputs[0]].quant);
    } else if (treatment == Treatment::joins && gives_codes) {
      encode(node.outputs[0], params(node.outputs[0]));
      for (ValueId& id : node.inputs) {
        id = converted(id, dtype_, graph_[node.outputs[0]].quant);
      }
    } else if (treatment == Treatment::adapts || treatment == Treatment::selects) {
      if (gives_codes) rewrite_adapting(node, treatment == Treatment::selects);
    } else if (treatment != Treatment::ignores) {
      for (ValueId& id : node.inputs) id = as_floats(id);
    }
  }

  // With only floats coming in, nothing is rounded before the output is.
  void rewrite_adapting(Node& node, bool selects) {
    const bool inherits = selects && is_encoded(node.inputs[0]);
    for (const ValueId id : node.outputs) {
      if (wants_codes(id)) encode(id, inherits ? graph_[node.inputs[0]].quant : params(id));
    }
    if (std::none_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId id) { return is_encoded(id); })) {
      return;
    }
    for (ValueId& id : node.inputs) id = as_codes(id);
    if (node.layer.as<Binary>() == nullptr || node.inputs.size() != 2) return;
    quantize_constant_operand(node, 0);
    quantize_constant_operand(node, 1);
  }

  // Sums and products of codes are faster, so a constant becomes codes where that costs the
  // output no more than its own rounding does.
  void quantize_constant_operand(Node& node, std::size_t operand) {
    const Value& value = graph_[node.inputs[operand]];
    const ValueId other = node.inputs[1 - operand];
    const BinaryOp op = node.layer.as<Binary>()->op;
    const bool adds = op == BinaryOp::add || op == BinaryOp::subtract;
    if (!value.constant || !is_float(value.dtype) || !has_range(other) ||
        (!adds && op != BinaryOp::multiply)) {
      return;
    }
    const Tensor reals = dequantize(*value.constant);
    RealRange span;
    for (const float real : reals.to_floats()) {
      if (!(magnitude(real) < largest_calibrated)) return;
      span.include({real, real});
    }
    const QuantParams quant = params_for(span);
    const float gain = adds ? 1 : max(-range(other).lowest, range(other).highest);
    if (reals.count() > 1 && quant.scale() * gain > graph_[node.outputs[0]].quant.scale()) return;
    node.inputs[operand] = graph_.add_constant(quantize(reals, dtype_, quant), value.name);
  }

  void encode(ValueId id, QuantParams quant) {
    float_dtypes_[id] = std::exchange(graph_[id].dtype, dtype_);
    graph_[id].quant = std::move(quant);
  }

  ValueId converted(ValueId id, DType dtype, const QuantParams& quant) {
    if (id == no_value || graph_[id].same_encoding({dtype, {}, quant})) return id;
    const auto [made, is_new] =
        conversions_.emplace(std::tuple(id, dtype, quant.scale(), quant.zero_point()), no_value);
    if (is_new) {
      const std::string name = text(graph_[id].name, ":", dtype);
      made->second = graph_.add_value(dtype, quant, name);
      graph_.add_node(Convert{}, {id}, {made->second}, name);
    }
    return made->second;
  }
  ValueId as_codes(ValueId id) {
    if (!has_range(id) || is_encoded(id)) return id;
    return converted(id, dtype_, params(id));
  }
  ValueId as_floats(ValueId id) {
    return is_encoded(id) ? converted(id, float_dtypes_[id].value_or(DType::float32), {}) : id;
  }

  Graph& graph_;
  DType dtype_;
  const QuantizeOptions& options_;
  ValueRanges ranges_;
  std::vector<Demand> demands_;
  std::vector<std::optional<DType>> float_dtypes_;  // of the values that have become codes
  std::map<std::tuple<ValueId, DType, float, std::int32_t>, ValueId> conversions_;
};

}  // namespace

void quantize_activations(Graph& graph, const std::vector<bool>& chosen, ValueRanges ranges,
                          DType dtype, const QuantizeOptions& options) {
  ActivationQuantizer(graph, std::move(ranges), dtype, options).run(chosen);
}

}  // namespace kvant::core
