#pragma once

#include <span>

#include "runtime/recent_programs.h"
#include "runtime/settings.h"
#include "runtime/shared_state.h"

namespace kvant::core {

// Runs one entry of a model, for one thread at a time. It holds the arena and any recurrent state.
class Runner {
 public:
  // Prepares at once if no input is dynamic. Otherwise that waits for `resize`, or for the first
  // use, which takes each input's usual sizes.
  Runner(const std::shared_ptr<const Model>& model, const Settings& settings = {},
         std::size_t entry = 0);
  // With these backends instead of those that settings would choose.
  Runner(std::shared_ptr<const Model> model, Backends backends, std::size_t entry = 0);

  // A runner for another entry, with this one's threads and variables. Together they are for one
  // thread at a time, and `cancel` and `reset` act on all. It implies `keep_state`.
  Runner for_entry(std::size_t entry);
  // From now on a resize leaves the state as it is.
  void keep_state();

  const Model& model() const { return *model_; }
  std::size_t entry() const { return entry_; }
  // The entry's, before any backend's optimizing.
  const Graph& graph() const { return *graph_; }
  const Backends& backends() const { return *backends_; }
  const Program& program();

  // One shape for each input. Unless they are the present ones, this moves all inputs and outputs,
  // drops bindings, resets the state and returns true. If it fails, the runner stays as it was.
  bool resize(const std::vector<Shape>& shapes);

  const TensorType& input_type(std::size_t index);
  void* input_data(std::size_t index);
  // An output whose size depends on the data has its capacity here until a run has given its size.
  // If it has no capacity it is empty until then, and each run may move it.
  const TensorType& output_type(std::size_t index);
  void* output_data(std::size_t index);

  // Uses the caller's memory, aligned for its elements, until it is bound again (null unbinds). It
  // is used in place if it has `read_slack` spare bytes, and otherwise copied at each run. An
  // output may overlap no other input or output.
  // Memory on the device is also copied if a layer on the host needs it. `input_data` and
  // `output_data` never give it.
  void bind_input(std::size_t index, void* memory, std::size_t bytes, bool is_on_device = false);
  void bind_output(std::size_t index, void* memory, std::size_t bytes, bool is_on_device = false);
  // Fails if the runner has no device.
  const DeviceMemory& device() const;
  void unbind_all();
  // Fails unless a tensor of this type can be bound to the memory.
  static void check_buffer(const TensorType& type, const void* memory, std::size_t bytes);

  void run() { run({}); }
  // Also adds each step's time to its entry, if there are entries; see `Program::step_count`.
  void run(std::span<double> seconds_by_step);
  // From any thread, or a signal handler: makes the run in progress, if any, fail soon. The state
  // is then as it was before that run.
  void cancel() noexcept { *cancelled_ = true; }
  // Gives recurrent state its first values again.
  void reset();

  // Resizes for these inputs, copies them in, runs, and returns copies of the outputs.
  std::vector<QuantizedTensor> run_on(const std::vector<Tensor>& inputs);

 private:
  struct Endpoint {
    ValueId value = no_value;
    TensorType type;
    void* copied_memory = nullptr;  // bound, but too short to be used in place
    void* device_memory = nullptr;
    std::size_t bound_bytes = 0;
    bool is_bound = false;
    bool has_run_bound = false;
  };

  // What the next run's random numbers follow from.
  struct Draws {
    std::uint64_t seed = 0;
    std::uint64_t runs = 0;  // that succeeded
  };

  Runner(const Runner& other, std::size_t entry);

  void point_at_shared_state();
  Endpoint& endpoint(std::vector<Endpoint>& list, std::size_t index);
  void* data_of(const Endpoint& end) const;
  void* address_of(const Endpoint& end) const {
    return end.device_memory != nullptr ? end.device_memory : data_of(end);
  }
  void bind(Endpoint& end, void* memory, std::size_t bytes, bool is_on_device = false);
  std::size_t extent(const Endpoint& end, std::size_t bound_bytes) const;
  void refuse_overlap(const Endpoint& end, const void* memory, std::size_t bytes) const;
  void check_bindings();
  void carry_states();
  void finish_output(std::size_t index);

  std::shared_ptr<const Model> model_;
  std::size_t entry_;
  const Graph* graph_ = &model_->graph(entry_);
  std::shared_ptr<CancelFlag> cancelled_ = std::make_shared<CancelFlag>();
  std::shared_ptr<Draws> draws_ = std::make_shared<Draws>();
  std::shared_ptr<const Backends> backends_;
  std::shared_ptr<SharedState> shared_state_;  // null while the state lies in the arena
  RecentPrograms programs_{model_, entry_};
  Program* program_ = nullptr;
  std::vector<Endpoint> inputs_;
  std::vector<Endpoint> outputs_;
  bool has_new_bindings_ = false;
};

}  // namespace kvant::core
