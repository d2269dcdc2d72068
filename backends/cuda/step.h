#pragma once

#include <type_traits>

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"
#include "backends/weight_cache.h"
#include "layers/core/layer.h"

namespace kvant::core::cuda {

// An operand of a kernel, before memory is planned.
struct Place {
  enum class Kind : std::uint8_t { fixed, input, output, scratch, fault };

  Kind kind = Kind::fixed;
  std::int64_t index = 0;   // of the input or output; for scratch, the offset
  void* address = nullptr;  // if it is fixed
};

struct Launch {
  const void* kernel = nullptr;
  std::uint32_t blocks = 0;
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  std::shared_ptr<void> parameters;
  std::vector<Place> places;
};

// The launches that compute one layer, and what they need on the device.
struct Step {
  std::vector<Launch> launches;
  std::int64_t scratch_bytes = 0;
  std::vector<std::shared_ptr<const void>> uploads;
  std::string fault;  // what it means if a kernel sets its `Place::Kind::fault`
};

// How a constant is arranged on the device.
struct UploadLayout {
  enum class Form : std::uint8_t {
    as_stored,
    floats,
    depthwise,
    tiles,
    dots,
    by_term,
    blocks,
    column_sums
  };

  Form form;
  Ints arrangement;              // of a right operand: `GemmForm::right_layout`
  DType dtype = DType::float32;  // of `by_term`

  bool operator==(const UploadLayout&) const = default;
};

// Collects a layer's `Step`.
class StepBuilder {
 public:
  struct RealInput {
    Place place;
    Coding coding;
  };

  // `table`, if there is one, is a lookup that a product must apply to its output bytes.
  StepBuilder(const Device& device, WeightCache& weights, const Operands& operands,
              const Tensor* table)
      : device_(device), weights_(weights), operands_(operands), table_(table) {}

  const Device& device() const { return device_; }
  const Operands& operands() const { return operands_; }
  Step finish() { return std::move(step_); }

  // The input's own bytes.
  Place input(std::size_t index);
  // A constant with several scales is dequantized. An input that is left out has no address.
  RealInput real_input(std::size_t index);
  static Place output(std::size_t index = 0) {
    return {Place::Kind::output, static_cast<std::int64_t>(index)};
  }
  Place scratch(std::int64_t bytes);
  const std::uint8_t* fused_table();
  // An int32 that a kernel sets to 1 to fail the run with this message.
  Place fault(std::string message) {
    step_.fault = std::move(message);
    return {Place::Kind::fault};
  }
  // Adds the launches of a layer with other operands, whose input 0 and output lie in these places.
  void nest(const Operands& operands, const std::function<void(StepBuilder&)>& plan, Place input,
            Place output);

  // Small lists, of this runner alone.
  template <class T>
  T* upload(const std::vector<T>& list) {
    return static_cast<T*>(upload(list.data(), list.size() * sizeof(T)));
  }
  void* upload(const void* data, std::size_t size);

  // What is made from a constant, shared by the model's runners. `layout` must name all that
  // `make` depends on, beside the constant's type and parameters.
  template <class Make>
  auto shared(const Operand& constant, const UploadLayout& layout, const Make& make) {
    auto made = weights_.get(constant.require_constant("a weight"),
                             CacheKey{device_.context().id(), layout, constant}, make);
    step_.uploads.push_back(made);
    return made;
  }

  // Runs `count` threads or teams.
  template <class Parameters>
  void launch(Parameters parameters, std::int64_t count, std::vector<Place> places) {
    int each_block = Parameters::threads;
    if constexpr (!std::is_base_of_v<IndependentThreads, Parameters>)
      each_block /= Parameters::lanes;
    parameters.count = static_cast<std::uint32_t>(count);
    launch_blocks(parameters, divide_up(count, each_block), std::move(places));
  }

  template <class Parameters>
  void launch_blocks(const Parameters& parameters, std::int64_t blocks, std::vector<Place> places,
                     std::int64_t shared_bytes = 0) {
    static_assert(std::is_trivially_copyable_v<Parameters>);
    if (blocks == 0) return;
    step_.launches.push_back({kernel_handle<Parameters>(), static_cast<std::uint32_t>(blocks),
                              Parameters::threads, static_cast<std::uint32_t>(shared_bytes),
                              std::make_shared<Parameters>(parameters), std::move(places)});
  }

 private:
  struct CacheKey {
    unsigned long long context;
    UploadLayout layout;
    TensorType type;

    bool operator==(const CacheKey&) const = default;
  };

  const Device& device_;
  WeightCache& weights_;
  const Operands& operands_;
  const Tensor* table_;
  Step step_;
};

}  // namespace kvant::core::cuda
