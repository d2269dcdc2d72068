#include "api/runner_handle.h"
#include "runtime/profile.h"

using namespace kvant::core;
using namespace kvant::core::api;

namespace {

struct OwnedProfile : kvant_profile {
  std::vector<LayerProfile> measured;
  std::vector<kvant_layer_profile> rows;
  std::vector<const kvant_layer_profile*> pointers;

  void list_layers() {
    for (const LayerProfile& layer : measured) {
      rows.push_back({layer.name.c_str(), layer.kernel.c_str(), layer.shapes.c_str(), layer.seconds,
                      layer.multiply_accumulates});
    }
    for (const kvant_layer_profile& row : rows) pointers.push_back(&row);
    layer_count = pointers.size();
    layers = pointers.data();
  }
};

}  // namespace

kvant_status kvant_runner_profile(kvant_runner* runner, size_t runs, kvant_profile** profile) {
  return guarded([&] {
    not_null(profile, "profile");
    if (runs > max_profiled_runs)
      fail(Fault::limit, "a profile of ", runs, " runs; the limit is ", max_profiled_runs);
    auto made = std::make_unique<OwnedProfile>();
    not_null(runner, "runner")->handle->run_with([&](Runner& ready) {
      made->arena_bytes = static_cast<size_t>(ready.program().arena_bytes());
      if (runs == 0) return;
      made->peak = measure_peak(ready);
      made->measured = profile_layers(ready, runs);
    });
    made->list_layers();
    *profile = made.release();
  });
}

void kvant_profile_free(kvant_profile* profile) { delete static_cast<OwnedProfile*>(profile); }
