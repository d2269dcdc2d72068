#include "api/handles.h"
#include "quantization/quantizer.h"

namespace kvant::core::api {
namespace {

QuantizeOptions quantize_options_from(const kvant_quantize_options& given) {
  QuantizeOptions options{
      .scheme = enumerator(given.scheme, QuantizeOptions::Scheme::int4, "scheme"),
      .ranges = enumerator(given.ranges, QuantizeOptions::Ranges::least_error, "range method"),
      .correct_bias = enumerator<int>(given.bias_correction, KVANT_ON, "switch") != KVANT_OFF,
      .quantize_inputs = given.quantize_inputs != 0,
      .quantize_outputs = given.quantize_outputs != 0};
  if (given.percentile != 0) options.percentile = given.percentile;
  for (std::size_t i = 0; i < given.keep_float_count; ++i) {
    options.keep_float.emplace_back(
        not_null(not_null(given.keep_float, "keep_float")[i], "keep_float[i]"));
  }
  return options;
}

std::vector<Tensor> codes_of(const kvant_tensor* const* tensors, std::size_t count,
                             const char* argument) {
  std::vector<Tensor> list;
  list.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    list.push_back(tensor_from(not_null(tensors, argument)[i], argument).codes());
  }
  return list;
}

std::optional<Samples> samples_from(const kvant_quantize_options& given, const Graph& graph) {
  if (given.read_sample == nullptr) {
    if (given.array_count == 0) return std::nullopt;
    return samples_in(codes_of(given.arrays, given.array_count, "arrays"), graph);
  }
  require(given.array_count == 0, "both arrays and read_sample are given; expected one of them");
  const auto read = [given, count = graph.inputs.size()](std::int64_t index) {
    std::vector<const kvant_tensor*> inputs(count);
    const kvant_status status = [&] {
      const StandardFloatMode restored;  // in case the callback changes it
      return given.read_sample(given.context, static_cast<std::size_t>(index), inputs.data());
    }();
    require(status == KVANT_OK, "read_sample gave the status ", status, " for sample ", index);
    return codes_of(inputs.data(), count, "inputs");
  };
  return Samples{static_cast<std::int64_t>(given.sample_count), read};
}

}  // namespace
}  // namespace kvant::core::api

using namespace kvant::core;
using namespace kvant::core::api;

kvant_status kvant_model_quantize(const kvant_model* model, const kvant_quantize_options* options,
                                  const kvant_settings* settings, kvant_model** quantized) {
  return guarded([&] {
    not_null(quantized, "quantized");
    const Model& source = *not_null(model, "model")->model;
    const auto given = sized_struct(options, "kvant_quantize_options");
    QuantizeOptions chosen = quantize_options_from(given);
    chosen.settings = settings_from(settings);
    *quantized = std::make_unique<kvant_model>(
                     quantize_model(source, samples_from(given, source.graph()), chosen))
                     .release();
  });
}
