// Quantizing a model. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_QUANTIZE_HPP
#define KVANT_CPP_QUANTIZE_HPP

#include <kvant/kvant.h>

#include <exception>
#include <functional>
#include <kvant/cpp/model.hpp>
#include <kvant/cpp/settings.hpp>
#include <string>
#include <vector>

namespace kvant {

struct QuantizeOptions {
  kvant_model_scheme scheme = KVANT_SCHEME_INT8;
  kvant_range_method ranges = KVANT_MIN_MAX;
  float percentile = 99.99F;
  bool bias_correction = true;
  bool quantize_inputs = false;
  bool quantize_outputs = false;
  std::vector<std::string> keep_float;  // names of layers; `*` stands for any text
  Settings settings;
};

// Gives a tensor for each input of the model.
using SampleReader = std::function<std::vector<Tensor>(std::size_t index)>;

namespace detail {

// `plain` has the samples.
inline Model quantize(const Model& model, const QuantizeOptions& options,
                      kvant_quantize_options plain) {
  std::vector<const char*> names(options.keep_float.size());
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = options.keep_float[i].c_str();
  plain.struct_size = sizeof plain;
  plain.scheme = options.scheme;
  plain.ranges = options.ranges;
  plain.percentile = options.percentile;
  plain.bias_correction = options.bias_correction ? KVANT_ON : KVANT_OFF;
  plain.quantize_inputs = options.quantize_inputs ? 1 : 0;
  plain.quantize_outputs = options.quantize_outputs ? 1 : 0;
  plain.keep_float = names.data();
  plain.keep_float_count = names.size();
  const kvant_settings settings = to_c(options.settings);
  return Model(make(kvant_model_free, kvant_model_quantize, model.get(), &plain, &settings));
}

// Carries a reader's tensors and exceptions across the C interface.
struct SampleRelay {
  const SampleReader& read;
  std::size_t input_count;
  std::vector<Tensor> sample;
  std::exception_ptr failure;

  static kvant_status call(void* context, std::size_t index, const kvant_tensor** inputs) {
    SampleRelay& relay = *static_cast<SampleRelay*>(context);
    try {
      relay.sample = relay.read(index);
      require(relay.sample.size() == relay.input_count, "a sample needs a tensor for each input");
      for (const Tensor& tensor : relay.sample) *inputs++ = tensor.get();
      return KVANT_OK;
    } catch (...) {
      relay.failure = std::current_exception();
      return KVANT_ERROR_INVALID_ARGUMENT;
    }
  }
};

}  // namespace detail

// `arrays` has the samples of each input, stacked along the first axis; or it is empty.
inline Model quantize(const Model& model, const std::vector<Tensor>& arrays,
                      const QuantizeOptions& options = {}) {
  const std::vector<const kvant_tensor*> handles = detail::to_c(arrays);
  kvant_quantize_options plain{};
  plain.arrays = handles.data();
  plain.array_count = handles.size();
  return detail::quantize(model, options, plain);
}

// For samples that are not all in memory. Each may be read twice.
inline Model quantize(const Model& model, std::size_t sample_count, const SampleReader& read,
                      const QuantizeOptions& options = {}) {
  detail::SampleRelay relay{read, model.input_count(), {}, {}};
  kvant_quantize_options plain{};
  plain.read_sample = detail::SampleRelay::call;
  plain.sample_count = sample_count;
  plain.context = &relay;
  try {
    return detail::quantize(model, options, plain);
  } catch (const Error&) {
    if (relay.failure) std::rethrow_exception(relay.failure);
    throw;
  }
}

}  // namespace kvant

#endif
