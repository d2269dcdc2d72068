#include "api/samples.h"
#include "quantization/comparison.h"

using namespace kvant::core;
using namespace kvant::core::api;

namespace {

struct OwnedComparison : kvant_comparison {
  explicit OwnedComparison(Comparison comparison) : measured(std::move(comparison)) {
    for (const auto* list : {&measured.layers, &measured.outputs}) {
      for (const LayerDifference& one : *list) {
        rows.push_back({one.name.c_str(), one.kind.c_str(), static_cast<kvant_dtype>(one.dtype),
                        one.decibels(), static_cast<float>(one.clipped_share()),
                        one.loses_most ? 1 : 0});
      }
    }
    for (const kvant_difference& row : rows) pointers.push_back(&row);
    layer_count = measured.layers.size();
    layers = pointers.data();
    output_count = measured.outputs.size();
    outputs = layers + layer_count;
  }

  Comparison measured;
  std::vector<kvant_difference> rows;
  std::vector<const kvant_difference*> pointers;
};

}  // namespace

kvant_status kvant_model_compare(const kvant_model* reference, const kvant_model* other,
                                 const kvant_samples* samples, const kvant_settings* settings,
                                 kvant_comparison** comparison) {
  return guarded([&] {
    not_null(comparison, "comparison");
    not_null(reference, "reference");
    not_null(other, "other");
    const auto first = entry_as_model(reference->model, reference->entry);
    const auto second = entry_as_model(other->model, other->entry);
    const Samples given = samples_from(sized_struct(samples, "kvant_samples"), first->graph());
    *comparison = std::make_unique<OwnedComparison>(
                      compare_models(*first, *second, given, settings_from(settings)))
                      .release();
  });
}

void kvant_comparison_free(kvant_comparison* comparison) {
  delete static_cast<OwnedComparison*>(comparison);
}
