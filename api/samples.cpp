#include "api/samples.h"

namespace kvant::core::api {

std::vector<Tensor> codes_of(const kvant_tensor* const* tensors, std::size_t count,
                             const char* argument) {
  std::vector<Tensor> list;
  list.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    list.push_back(tensor_from(not_null(tensors, argument)[i], argument).codes());
  }
  return list;
}

Samples samples_from(const kvant_samples& given, const Graph& graph) {
  not_null(given.read_sample, "read_sample");
  const auto read = [given, count = graph.inputs.size()](std::int64_t index) {
    std::vector<const kvant_tensor*> inputs(count);
    const kvant_status status = [&] {
      const StandardFloatMode restored;      // in case the callback changes it
      const BudgetScope unlimited(nullptr);  // what the app makes is its own
      return given.read_sample(given.context, static_cast<std::size_t>(index), inputs.data());
    }();
    require(status == KVANT_OK, "read_sample gave the status ", status, " for sample ", index);
    return codes_of(inputs.data(), count, "inputs");
  };
  return {static_cast<std::int64_t>(given.sample_count), read};
}

}  // namespace kvant::core::api
