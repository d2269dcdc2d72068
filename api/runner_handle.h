#pragma once

#include "api/handles.h"
#include "image/frame.h"
#include "runtime/runner.h"

namespace kvant::core::api {
class RunnerHandle;
}

struct kvant_runner {
  kvant::core::api::RunnerHandle* handle = nullptr;
  bool is_lent = true;
};

namespace kvant::core::api {

// A runner, and the tensors that it lends, which follow it.
//
// While inputs are resized one at a time their shapes need not agree, so no arena can be planned.
// Each input that the app has not bound then gets memory here, and keeps it: once the shapes are
// applied, that is bound like the app's own.
class RunnerHandle {
 public:
  explicit RunnerHandle(Runner runner, RunnerHandle* owner = nullptr);

  // For the app, which may free only the first.
  kvant_runner* as_owned() { return &as_owned_; }
  kvant_runner* as_lent() { return &as_lent_; }

  const std::string& backend() const { return backend_; }
  RunnerHandle& for_entry(std::string_view name);

  kvant_tensor& input(std::size_t index);
  kvant_tensor& output(std::size_t index);
  std::size_t input_count() const { return inputs_.size(); }
  void resize(const std::vector<Shape>& shapes);
  void resize_input(std::size_t index, const Shape& shape);
  void bind_input(std::size_t index, void* memory, std::size_t bytes, bool is_on_device);
  void bind_output(std::size_t index, void* memory, std::size_t bytes, bool is_on_device);
  // Null unless it is bound to memory on the device.
  void* input_on_device(std::size_t index) const {
    return memories_[index].is_on_device ? memories_[index].data : nullptr;
  }

  void run();
  // Calls `runs`, which may run the runner, with all that `run` does before and after.
  void run_with(const std::function<void(Runner&)>& runs);
  void cancel() noexcept { runner_.cancel(); }
  void reset() { runner_.reset(); }
  const Runner& runner() const { return runner_; }

 private:
  struct InputMemory {
    void* data = nullptr;  // the app's, or `own`; null for the arena
    std::size_t bytes = 0;
    Bytes own;
    bool is_on_device = false;
  };

  void check_input_index(std::size_t index) const;
  Bytes room_for(std::size_t index, const TensorType& type) const;
  void move_input(std::size_t index, const Bytes& room, const void* contents);
  bool has_shapes(const std::vector<Shape>& shapes) const;
  void apply_new_shapes();
  void refresh_outputs();
  void refresh();

  kvant_runner as_owned_{this, false};
  kvant_runner as_lent_{this, true};
  Runner runner_;
  RunnerHandle* owner_;
  std::string backend_;
  std::vector<kvant_tensor> inputs_;
  std::vector<kvant_tensor> outputs_;
  std::vector<InputMemory> memories_;                          // by input
  bool has_new_shapes_ = false;                                // which `runner_` has not been given
  std::map<std::size_t, std::unique_ptr<RunnerHandle>> lent_;  // by entry
};

FrameMapping write_frame_to(RunnerHandle& handle, std::size_t index, kvant_memory_kind kind,
                            const kvant_frame* frame, const kvant_frame_options* options);

// Fails for an unknown kind.
bool is_device_memory(kvant_memory_kind kind);

}  // namespace kvant::core::api
