#include "bindings/python/native/arrays.h"
#include "bindings/python/native/fast_call.h"
#include "bindings/python/native/interrupts.h"
#include "bindings/python/native/turns.h"

namespace kvant::python {
namespace {

// Unbinds the caller's arrays, which may go after the run.
class Bindings {
 public:
  explicit Bindings(kvant_runner* runner) : runner_(runner) {}
  ~Bindings() {
    for (const std::size_t index : indexes)
      kvant_runner_bind_input(runner_, index, KVANT_HOST_MEMORY, nullptr, 0);
  }
  Bindings(const Bindings&) = delete;
  Bindings& operator=(const Bindings&) = delete;

  std::vector<std::size_t> indexes;

 private:
  kvant_runner* runner_;
};

class ArrayRunner {
 public:
  explicit ArrayRunner(Runner runner, std::shared_ptr<Turns> turns = std::make_shared<Turns>())
      : runner_(std::move(runner)), turns_(std::move(turns)) {
    for (std::size_t i = 0; i < runner_.model().input_count(); ++i)
      dtypes_.push_back(kvant_tensor_dtype(runner_.model().input(i).get()));
  }

  const Runner& runner() const { return runner_; }

  py::object entry(const std::string& name) {
    const std::lock_guard turn(*turns_);
    return to_capsule(
        std::make_unique<ArrayRunner>(without_gil([&] { return runner_.entry(name); }), turns_));
  }

  void reset() {
    const std::lock_guard turn(*turns_);
    runner_.reset();
  }

  void resize(const std::vector<Shape>& shapes) {
    const std::lock_guard turn(*turns_);
    without_gil([&] { runner_.resize(shapes); });
  }

  py::object output(std::size_t index) {
    const std::lock_guard turn(*turns_);
    return array_of(lent_output(index), false);
  }

  py::tuple output_shape(std::size_t index) {
    const std::lock_guard turn(*turns_);
    return tuple_of(kvant_tensor_shape(lent_output(index)));
  }

  py::list run(const py::tuple& inputs, py::handle convert, const py::tuple& wanted,
               bool as_reals) {
    py::list outputs(wanted.size());
    call(
        inputs, convert, [&] { runner_.run(); },
        [&] {
          for (std::size_t i = 0; i < wanted.size(); ++i)
            outputs[i] = array_of(lent_output(wanted[i].cast<std::size_t>()), as_reals);
        });
    return outputs;
  }

  py::list profile(const py::tuple& inputs, py::handle convert, std::size_t runs) {
    std::shared_ptr<const kvant_profile> measured;
    call(inputs, convert, [&] { measured = runner_.profile(runs); }, [] {});
    py::list layers;
    for (std::size_t i = 0; i < measured->layer_count; ++i) {
      const kvant_layer_profile& layer = *measured->layers[i];
      layers.append(py::make_tuple(to_str(layer.name), layer.kernel, layer.shapes, layer.seconds,
                                   layer.multiply_accumulates));
    }
    return layers;
  }

 private:
  kvant_tensor* lent_output(std::size_t index) {
    kvant_tensor* tensor = nullptr;
    detail::check(kvant_runner_output(runner_.get(), index, &tensor));
    return tensor;
  }

  // `convert` is asked for what is not an array of its input's type. It may give float32 instead.
  std::vector<InputArray> open(const py::tuple& inputs, py::handle convert) const {
    detail::require(inputs.size() == dtypes_.size(), "expected one array for each input");
    std::vector<InputArray> arrays(dtypes_.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const py::handle given = PyTuple_GET_ITEM(inputs.ptr(), i);
      if (arrays[i].open(given, dtypes_[i])) continue;
      const py::object array = convert(i, given);
      detail::require(arrays[i].open(array, dtypes_[i]) || arrays[i].open(array, KVANT_FLOAT32),
                      "an input is not an array of its type");
    }
    return arrays;
  }

  void feed(const std::vector<InputArray>& arrays, Bindings& bindings) {
    bool fits = inputs_.size() == arrays.size();
    for (std::size_t i = 0; fits && i < arrays.size(); ++i)
      fits = arrays[i].has_shape(kvant_tensor_shape(inputs_[i]));
    if (!fits) {
      std::vector<Shape> shapes;
      shapes.reserve(arrays.size());
      for (const InputArray& array : arrays) shapes.push_back(array.shape());
      runner_.resize(shapes);
      // Not earlier: asking for an input prepares the runner for shapes that may never come.
      while (inputs_.size() < arrays.size()) inputs_.push_back(runner_.input(inputs_.size()).get());
    }
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].bind(runner_.get(), i, inputs_[i])) {
        bindings.indexes.push_back(i);
      } else {
        arrays[i].copy_to(inputs_[i]);
      }
    }
  }

  // Returns false if Ctrl-C stopped it, which leaves the state as it was.
  template <class Work>
  bool try_to_work(const std::vector<InputArray>& arrays, const Work& work) {
    const InterruptWatch watch(runner_.get());
    const WithoutGil released;
    Bindings bindings(runner_.get());
    feed(arrays, bindings);
    if (watch.was_interrupted()) return false;
    try {
      work();
    } catch (const Error& error) {
      if (error.status() != KVANT_ERROR_CANCELLED || !watch.was_interrupted()) throw;
      return false;
    }
    return true;
  }

  template <class Work, class Collect>
  void call(const py::tuple& inputs, py::handle convert, const Work& work, const Collect& collect) {
    const std::vector<InputArray> arrays = open(inputs, convert);
    for (;;) {
      {
        const std::lock_guard turn(*turns_);
        if (try_to_work(arrays, work)) return collect();
      }
      // If the app's handler raises nothing, it expects the call to go on.
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    }
  }

  Runner runner_;
  std::shared_ptr<Turns> turns_;
  std::vector<kvant_dtype> dtypes_;
  std::vector<kvant_tensor*> inputs_;
};

template <class Result, class... Arguments>
auto on_capsule(Result (ArrayRunner::*method)(Arguments...)) {
  return [method](py::handle capsule, Arguments... arguments) {
    return (from_capsule<ArrayRunner>(capsule).*method)(arguments...);
  };
}

py::object run_runner(py::handle capsule, py::handle inputs, py::handle convert, py::handle wanted,
                      py::handle as_reals) {
  return from_capsule<ArrayRunner>(capsule).run(
      inputs.cast<py::tuple>(), convert, wanted.cast<py::tuple>(), as_reals.ptr() == Py_True);
}

py::object output_of(py::handle capsule, py::handle index) {
  return from_capsule<ArrayRunner>(capsule).output(index.cast<std::size_t>());
}

py::object copies_array(py::handle to, py::handle from) { return py::bool_(copy_array(to, from)); }

}  // namespace

void add_runner_functions(py::module_& module) {
  import_numpy();
  prepare_for_interrupts(
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>());
  pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });
  module.def("make_runner", [](py::handle capsule, const SettingsTuple& settings) {
    const Model& model = from_capsule<Model>(capsule);
    return to_capsule(without_gil(
        [&] { return std::make_unique<ArrayRunner>(Runner(model, settings_from(settings))); }));
  });
  module.def("backend", [](py::handle runner) {
    return from_capsule<ArrayRunner>(runner).runner().backend();
  });
  module.def("cancel",
             [](py::handle runner) { from_capsule<ArrayRunner>(runner).runner().cancel(); });
  module.def("runner_entry", on_capsule(&ArrayRunner::entry));
  module.def("reset", on_capsule(&ArrayRunner::reset));
  module.def("resize", on_capsule(&ArrayRunner::resize));
  module.def("output_shape", on_capsule(&ArrayRunner::output_shape));
  define_fast<run_runner, 5>(module, "run");
  define_fast<output_of, 2>(module, "output");
  define_fast<copies_array, 2>(module, "copy_array");
  module.def("profile", on_capsule(&ArrayRunner::profile));
}

}  // namespace kvant::python
