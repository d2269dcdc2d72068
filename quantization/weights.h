#pragma once

#include "quantization/calibration.h"
#include "quantization/precision.h"

namespace kvant::core {

// Turns the constant weights of a graph's layers into codes.
class WeightQuantizer {
 public:
  using Chooser = std::function<std::vector<bool>(const Graph&)>;  // by node

  // Makes the codes for the chosen nodes and their bodies, and adds them to the graph, not yet in
  // use.
  WeightQuantizer(Graph& graph, const Chooser& choose, bool int4_matmuls);

  // Those that have such weights, in order.
  std::vector<std::size_t> nodes() const;

  // Rounds 4-bit weights again, to suit the inputs that they get from the samples.
  void fit_blocks(const Samples& samples, const QuantizeOptions& options);

  // Adds to a copy of the graph, for each product, the error that rounding its weights causes in
  // its output. Returns those values.
  ValueIds add_error_layers(Graph& copy);

  // Puts the codes to use in a copy of the graph, once its activations have their encodings. Each
  // bias loses the mean of its error layer, if that was measured.
  void apply(Graph& copy, const Precision& precision, const Calibration& calibration) const;

 private:
  struct Use {
    std::size_t node = 0;
    std::size_t operand = 0;
    ValueId codes = no_value;
    ValueId error = no_value;
  };

  // Of a loop or branch. Its values are not calibrated, so int8 means `dynamic` there.
  struct Body {
    std::size_t node = 0;
    std::size_t index = 0;
    std::unique_ptr<Graph> graph;
    std::unique_ptr<WeightQuantizer> weights;
  };

  void add_bodies(std::size_t node, const Chooser& choose);
  void add_use(std::size_t node, std::size_t operand, int axis, bool in_blocks = false);
  void choose_for_matmul(std::size_t node);
  bool has_settable_bias(const Use& use) const;
  void apply_to_gemm(Graph& copy, const Use& use, bool is_dynamic,
                     const Calibration& calibration) const;

  Graph& graph_;
  bool int4_matmuls_;
  std::vector<Use> uses_;
  std::vector<Body> bodies_;
  std::map<std::tuple<ValueId, int, bool>, ValueId> made_;  // for weights that layers share
};

}  // namespace kvant::core
