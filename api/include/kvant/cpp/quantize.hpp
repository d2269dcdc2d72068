// Quantizing a model. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_QUANTIZE_HPP
#define KVANT_CPP_QUANTIZE_HPP

#include <kvant/kvant.h>

#include <exception>
#include <functional>
#include <kvant/cpp/model.hpp>
#include <kvant/cpp/settings.hpp>
#include <optional>
#include <string>
#include <vector>

namespace kvant {

using QuantizeReport = kvant_quantize_report;

struct QuantizeOptions {
  std::optional<kvant_model_scheme> scheme;  // by default, the fastest that keeps the answers
  kvant_range_method ranges = KVANT_MIN_MAX;
  float percentile = 99.99F;
  bool bias_correction = true;
  bool quantize_inputs = false;
  bool quantize_outputs = false;
  std::vector<std::string> keep_float;  // names of layers; `*` stands for any text
  Settings settings;
  // Against float. By default it aims for 20 dB where it chooses, and fails under 10; 0 accepts
  // any.
  std::optional<float> min_snr_db;
  QuantizeReport* report = nullptr;  // is told what was chosen and measured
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
  if (options.scheme)
    plain.scheme = *options.scheme == KVANT_SCHEME_INT8 ? kvant_model_scheme{KVANT_SCHEME_ONLY_INT8}
                                                        : *options.scheme;
  plain.ranges = options.ranges;
  plain.percentile = options.percentile;
  plain.bias_correction = options.bias_correction ? KVANT_ON : KVANT_OFF;
  plain.quantize_inputs = options.quantize_inputs ? 1 : 0;
  plain.quantize_outputs = options.quantize_outputs ? 1 : 0;
  plain.keep_float = names.data();
  plain.keep_float_count = names.size();
  if (options.min_snr_db) plain.min_snr_db = *options.min_snr_db == 0 ? -1 : *options.min_snr_db;
  if (options.report != nullptr) options.report->struct_size = sizeof(QuantizeReport);
  plain.report = options.report;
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

  // Where the reader failed, its own exception replaces the library's.
  template <class Work>
  auto around(const Work& work) const {
    try {
      return work();
    } catch (const Error&) {
      if (failure) std::rethrow_exception(failure);
      throw;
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
  return relay.around([&] { return detail::quantize(model, options, plain); });
}

// How far each layer and output of `other` is from the reference's.
inline std::shared_ptr<const kvant_comparison> compare(const Model& reference, const Model& other,
                                                       std::size_t sample_count,
                                                       const SampleReader& read,
                                                       const Settings& settings = {}) {
  detail::SampleRelay relay{read, reference.input_count(), {}, {}};
  const kvant_samples samples{sizeof samples, detail::SampleRelay::call, sample_count, &relay};
  const kvant_settings plain = detail::to_c(settings);
  return relay.around([&] {
    return detail::make(kvant_comparison_free, kvant_model_compare, reference.get(), other.get(),
                        &samples, &plain);
  });
}

}  // namespace kvant

#endif
