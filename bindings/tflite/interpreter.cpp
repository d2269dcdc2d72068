#include "bindings/tflite/interpreter.h"

#include <algorithm>

namespace kvant::lite {
namespace {

// `declared`, with each dimension dynamic in which `shape` differs.
Shape widened(Shape declared, const Shape& shape) {
  if (declared.size() != shape.size()) return shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (declared[axis] != shape[axis]) declared[axis] = KVANT_DYNAMIC;
  }
  return declared;
}

// TFLite resets variable tensors, and never these.
bool has_only_resources(const Model& model) {
  return model.property("state") == "resource variables";
}

Runner runner_of(const Model& model, const Settings& settings) {
  Runner runner(model, settings);
  if (has_only_resources(model)) runner.entry(model.entry_names()[0]);  // so no resize resets them
  return runner;
}

}  // namespace

Subgraph::Subgraph(Interpreter& owner, Runner& runner) : owner(owner), runner_(runner) {
  // Other formats have no indexes, so there the ports are counted.
  const auto add = [&](std::deque<Port>& ports, const Tensor& description) {
    const int index = description.source().index;
    ports.emplace_back(description,
                       index >= 0 ? index : static_cast<int>(inputs.size() + outputs.size()));
  };
  const Model& model = runner.model();
  for (std::size_t i = 0; i < model.input_count(); ++i) add(inputs, model.input(i));
  for (std::size_t i = 0; i < model.output_count(); ++i) add(outputs, model.output(i));
}

void Subgraph::resize(Port& input, const int* dims, int rank) {
  detail::require(rank == 0 || (rank > 0 && dims != nullptr), "a shape has no dimensions");
  const Shape shape(dims, dims + rank);
  if (shape == input.shape()) return;
  input.set_shape(detail::to_c(shape));
  is_allocated_ = false;
}

void Subgraph::allocate() {
  if (is_allocated_) return;
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Port& input : inputs) shapes.push_back(input.shape());
  this == &owner.main() ? owner.resize_main(shapes) : runner_.resize(shapes);
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].follow(runner_.input(i).get());
  follow_outputs();
  is_allocated_ = true;
}

void Subgraph::invoke() {
  detail::require(is_allocated_, "the tensors must be allocated before the model is invoked");
  try {
    runner_.run();
  } catch (const Error&) {
    follow_outputs();  // those whose size depends on the data may have moved
    throw;
  }
  follow_outputs();
}

void Subgraph::follow_outputs() {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    kvant_tensor* lent = nullptr;
    detail::check(kvant_runner_output(runner_.get(), i, &lent));
    outputs[i].follow(lent);
  }
}

Interpreter::Interpreter(std::shared_ptr<const ModelSource> source, Settings settings)
    : source_(std::move(source)),
      settings_(std::move(settings)),
      runner_(runner_of(source_->model(), settings_)),
      main_(*this, runner_),
      keys_(source_->model().entry_names()) {
  std::erase(keys_, "");
}

Subgraph& Interpreter::signature(const std::string& key) {
  if (key == kvant_model_entry_name(runner_.model().get(), 0)) return main_;
  return others_.try_emplace(key, *this, runner_.entry(key)).first->second.subgraph;
}

void Interpreter::reset() {
  if (!has_only_resources(runner_.model())) runner_.reset();
}

void Interpreter::cancel() {
  const std::lock_guard lock(replacing_);
  runner_.cancel();
}

void Interpreter::resize_main(const std::vector<Shape>& shapes) {
  std::vector<Shape> declared;
  bool fits = true;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Shape present = runner_.model().input(i).shape();
    fits = declared.emplace_back(widened(present, shapes[i])) == present && fits;
  }
  // Other signatures share the runner's variables, so then it stays, and says what does not fit.
  if (fits || !others_.empty()) return runner_.resize(shapes);
  const auto runner_for = [&](const std::vector<Shape>& dims) {
    Runner runner = runner_of(source_->with_input_shapes(dims), settings_);
    runner.resize(shapes);
    return runner;
  };
  Runner next = [&] {
    try {
      return runner_for(declared);
    } catch (const Error& error) {
      if (error.status() != KVANT_ERROR_UNSUPPORTED) throw;
      return runner_for(shapes);  // some operators need fixed shapes
    }
  }();
  const std::lock_guard lock(replacing_);
  runner_ = std::move(next);
}

}  // namespace kvant::lite
