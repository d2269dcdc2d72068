#include "Applications/command/input/batch_probe.h"

#include <algorithm>
#include <optional>

#include "tensor/scalar.h"

namespace kvant::core::command {
namespace {

using ProbedOutputs = std::vector<std::vector<float>>;

// Nothing if the model refuses these shapes.
std::optional<ProbedOutputs> probed_outputs(Runner& runner, const std::vector<Tensor>& inputs) {
  ProbedOutputs outputs;
  try {
    for (const QuantizedTensor& output : runner.run_on(inputs)) {
      std::vector<float>& values = outputs.emplace_back();
      if (output.type().is_real()) values = dequantize(output).to_floats();
      std::replace_if(values.begin(), values.end(), [](float x) { return !is_finite(x); }, 0.0F);
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid_argument) throw;
    return std::nullopt;
  }
  return outputs;
}

// In any order, as the batch may be any axis of an output. Dynamic quantization lets a batch's rows
// change each other a little.
bool hold_like_values(std::vector<float> a, std::vector<float> b) {
  std::sort(a.begin(), a.end());
  std::sort(b.begin(), b.end());
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    signal += double{a[i]} * a[i];
    noise += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
  }
  return noise <= 1e-3 * signal;
}

}  // namespace

bool accepts_rows(Runner& runner, const std::vector<Tensor>& inputs) {
  return probed_outputs(runner, inputs).has_value();
}

bool reads_rows_as_sequence(Runner& runner, const std::vector<Tensor>& first,
                            const std::vector<Tensor>& second, const std::vector<Tensor>& both) {
  const std::optional<ProbedOutputs> one = probed_outputs(runner, first);
  const std::optional<ProbedOutputs> other = probed_outputs(runner, second);
  const std::optional<ProbedOutputs> joint = probed_outputs(runner, both);
  if (!one || !other || !joint) return false;
  for (std::size_t i = 0; i < joint->size(); ++i) {
    const std::vector<float>& together = (*joint)[i];
    std::vector<float> apart = (*one)[i];
    const std::vector<float>& rest = (*other)[i];
    if (apart.size() == together.size() && rest.size() == together.size()) {
      // It sums up the axis, unless it looks at one row alone.
      if (!hold_like_values(together, apart) && !hold_like_values(together, rest)) return true;
      continue;
    }
    apart.insert(apart.end(), rest.begin(), rest.end());
    if (apart.size() == together.size() && !hold_like_values(together, apart)) return true;
  }
  return false;
}

}  // namespace kvant::core::command
