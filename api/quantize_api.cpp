#include "api/samples.h"
#include "quantization/quantizer.h"

namespace kvant::core::api {
namespace {

std::optional<ModelScheme> scheme_from(kvant_model_scheme given) {
  if (enumerator<int>(given, KVANT_SCHEME_ONLY_INT8, "scheme") == KVANT_SCHEME_INT8)
    return std::nullopt;
  return given == KVANT_SCHEME_ONLY_INT8 ? ModelScheme::int8 : static_cast<ModelScheme>(given);
}

void fill_report(const QuantizedModel& result, kvant_quantize_report& report) {
  const auto& [precision, agreement] = result.choice.chosen;
  const bool is_measured = result.measured_samples > 0;
  report.measured_samples = static_cast<std::size_t>(result.measured_samples);
  report.float_layer_count = result.layers_at(Level::floats).size();
  report.snr_db = is_measured ? agreement.snr_db : not_a_number();
  report.cosine = is_measured ? agreement.cosine : not_a_number();
  report.scheme = static_cast<kvant_model_scheme>(precision.scheme);
}

QuantizeOptions quantize_options_from(const kvant_quantize_options& given) {
  QuantizeOptions options{
      .scheme = scheme_from(given.scheme),
      .ranges = enumerator(given.ranges, QuantizeOptions::Ranges::least_error, "range method"),
      .correct_bias = enumerator<int>(given.bias_correction, KVANT_ON, "switch") != KVANT_OFF,
      .quantize_inputs = given.quantize_inputs != 0,
      .quantize_outputs = given.quantize_outputs != 0};
  if (given.percentile != 0) options.percentile = given.percentile;
  if (given.min_snr_db != 0) options.min_snr_db = given.min_snr_db;
  for (std::size_t i = 0; i < given.keep_float_count; ++i) {
    options.keep_float.emplace_back(
        not_null(not_null(given.keep_float, "keep_float")[i], "keep_float[i]"));
  }
  return options;
}

std::optional<Samples> calibration_from(const kvant_quantize_options& given, const Graph& graph) {
  if (given.read_sample == nullptr) {
    if (given.array_count == 0) return std::nullopt;
    return samples_in(codes_of(given.arrays, given.array_count, "arrays"), graph);
  }
  require(given.array_count == 0, "both arrays and read_sample are given; expected one of them");
  return samples_from({0, given.read_sample, given.sample_count, given.context}, graph);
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
    const auto given = sized_struct(options, "kvant_quantize_options",
                                    offsetof(kvant_quantize_options, min_snr_db));
    sized_struct(given.report, "kvant_quantize_report");
    QuantizeOptions chosen = quantize_options_from(given);
    chosen.entry = model->entry;
    chosen.settings = settings_from(settings);
    const QuantizedModel result =
        quantize_model(source, calibration_from(given, source.graph(chosen.entry)), chosen);
    *quantized = std::make_unique<kvant_model>(result.model).release();
    if (given.report != nullptr) fill_report(result, *given.report);
  });
}
