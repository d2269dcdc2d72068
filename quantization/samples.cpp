#include "quantization/samples.h"

#include <algorithm>
#include <utility>

#include "graph/declared_dims.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

void require_finite(const Tensor& tensor, std::size_t input) {
  if (!is_float(tensor.dtype())) return;
  for (std::int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const float value = load_float(tensor.dtype(), tensor.data(), i);
    if (is_finite(value)) continue;
    fail(Fault::invalid_argument, "element ", i, " of input ", input, " is ",
         is_nan(value) ? "NaN" : "infinite", "; expected finite numbers");
  }
}

}  // namespace

bool is_held_out(std::int64_t index, std::int64_t count) {
  if (count < fewest_samples_to_judge) return false;
  const std::int64_t runs = min(count / 4, most_judged_samples);
  const std::int64_t length = count / runs;
  // At another place in each run, since samples may take turns between classes.
  return index / length < runs && index % length == (index / length + 1) % length;
}

void for_each_sample(
    const Samples& samples,
    const std::function<void(const std::vector<Tensor>&, bool starts_sequence)>& use) {
  require(samples.count > 0, "there are no samples; expected at least one");
  for (std::int64_t index = 0; index < samples.count; ++index) {
    const std::vector<Tensor> inputs = samples.read(index);
    try {
      for (std::size_t i = 0; i < inputs.size(); ++i) require_finite(inputs[i], i);
      use(inputs, samples.starts_sequence_at(index));
    } catch (const Error& error) {
      fail(error.fault(), samples.origin ? samples.origin(index) : text("sample ", index), ": ",
           error.what());
    }
  }
}

Stacking::Stacking(const Shape& array, const Port& input) {
  const Ints& wanted = input.dims;
  Ints dims = array.dims();
  require(array.count() > 0, "its shape is ", array, ", which holds no samples");
  count = 1;
  if (dims.size() == wanted.size() + 1) {
    count = dims[0];
    dims.erase(dims.begin());
  } else if (dims.size() + 1 == wanted.size()) {
    dims.insert(dims.begin(), 1);
  } else if (dims.size() == wanted.size() && !dims.empty()) {
    const std::int64_t batch = max<std::int64_t>(wanted[0], 1);
    if (dims[0] % batch == 0) count = std::exchange(dims[0], batch) / batch;
  }
  if (!fits_declared_dims(dims, wanted)) {
    fail(Fault::invalid_argument, "its shape is ", array, "; input ", quote(input.name),
         " expects samples of ", declared_dims_text(wanted), ", stacked along the first axis");
  }
  sample = dims;
}

Tensor Stacking::sample_of(const Tensor& array, std::int64_t index) const {
  Tensor part(array.dtype(), sample);
  StridedCopy{{sample.count()}, {1}, {1}, index * sample.count()}.run(array.dtype(), array.data(),
                                                                      part.data());
  return part;
}

Samples samples_in(const std::vector<Tensor>& arrays, const Graph& graph) {
  require(arrays.size() == graph.inputs.size(), "there are ", arrays.size(),
          " array(s) of samples; the model has ", graph.inputs.size(), " input(s)");
  std::vector<Stacking> stackings;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    stackings.push_back(
        within([&] { return Stacking(arrays[i].shape(), graph.inputs[i]); }, "array ", i));
    require(stackings[i].count == stackings[0].count, "array ", i, " has ", stackings[i].count,
            " samples, but array 0 has ", stackings[0].count);
  }
  return {arrays.empty() ? 0 : stackings[0].count, [=](std::int64_t index) {
            std::vector<Tensor> inputs(arrays.size());
            for (std::size_t i = 0; i < inputs.size(); ++i) {
              inputs[i] = stackings[i].sample_of(arrays[i], index);
            }
            return inputs;
          }};
}

}  // namespace kvant::core
