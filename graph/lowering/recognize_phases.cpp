#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/math/compare.h"
#include "layers/math/fourier.h"

// PyTorch exports atan2(y, x) as
//
//   t = atan(y / x);  x < 0 ? (y > 0 ? t + pi : t - pi) : t
//
// which differs from it where y is zero, and is NaN at the origin. Whether a part of a spectrum is
// exactly zero is a matter of rounding: vocoders such as Kokoro's get by on a transform's noise.
namespace kvant::core {
namespace {

class PhaseMatcher {
 public:
  explicit PhaseMatcher(Graph& graph) : graph_(graph), use_def_(graph) {}

  // The division, if `node` ends the pattern.
  const Node* match(const Node& node) const {
    if (layer_of<Select>(&node, 3) == nullptr) return nullptr;
    const ValueId angle = node.inputs[2];
    const Node* arc = use_def_.producer(angle);
    const Node* turned = use_def_.producer(node.inputs[1]);
    if (!is_unary(arc, UnaryOp::atan) || layer_of<Select>(turned, 3) == nullptr) return nullptr;
    const Node* slope = use_def_.producer(arc->inputs[0]);
    if (!is_binary(slope, BinaryOp::divide)) return nullptr;
    const ValueId y = slope->inputs[0];
    const ValueId x = slope->inputs[1];
    const bool fits = compares_with_zero(node.inputs[0], Compare::Op::less, x) &&
                      compares_with_zero(turned->inputs[0], Compare::Op::greater, y) &&
                      turns_by_pi(turned->inputs[1], BinaryOp::add, angle) &&
                      turns_by_pi(turned->inputs[2], BinaryOp::subtract, angle);
    return fits && is_float32(graph_, angle) && is_float32(graph_, slope->outputs[0]) ? slope
                                                                                      : nullptr;
  }

 private:
  bool has_operands_of(const Node& node, ValueId first, float second) const {
    return node.inputs[0] == first && scalar_beside(graph_, node.inputs[1], first) == second;
  }
  bool compares_with_zero(ValueId result, Compare::Op op, ValueId x) const {
    const Node* node = use_def_.producer(result);
    const auto* compare = layer_of<Compare>(node, 2);
    return compare != nullptr && compare->op == op && has_operands_of(*node, x, 0);
  }
  bool turns_by_pi(ValueId result, BinaryOp op, ValueId angle) const {
    const Node* node = use_def_.producer(result);
    return is_binary(node, op) && is_float32(graph_, result) &&
           has_operands_of(*node, angle, static_cast<float>(math::pi));
  }

  const Graph& graph_;
  UseDef use_def_;
};

}  // namespace

bool recognize_phases(Graph& graph) {
  if (!contains<Fourier, ShortTimeFourier>(graph)) return false;
  const PhaseMatcher matcher(graph);
  ValueFacts<bool> is_of_spectrum;
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    const Traits traits = node.layer.traits();
    const bool moves = traits.picks || traits.looks_up || node.layer.role() == Role::view;
    if (node.layer.as<Fourier>() != nullptr || node.layer.as<ShortTimeFourier>() != nullptr ||
        (moves && is_of_spectrum.find(node.inputs[0]) != nullptr)) {
      for (const ValueId id : node.outputs) is_of_spectrum.set(id, true);
    }
    const Node* slope = matcher.match(node);
    if (slope == nullptr || is_of_spectrum.find(slope->inputs[0]) == nullptr ||
        is_of_spectrum.find(slope->inputs[1]) == nullptr) {
      return;
    }
    node.layer = Binary{BinaryOp::atan2};
    node.inputs = slope->inputs;
    sweep.note_change();
  });
}

}  // namespace kvant::core
