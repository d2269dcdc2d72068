#pragma once

#include "Applications/command/input/pictures.h"
#include "Applications/command/input/sounds.h"
#include "runtime/runner.h"

namespace kvant::core::command {

// Reads arrays, pictures and sounds for a model's inputs.
class InputReader {
 public:
  Options options();
  void probe_with(ShapeProbe probe) { pictures_.probe_with(std::move(probe)); }

  // The file as input `index` of `graph`, in that input's type. Its first dimension may be a
  // multiple of the model's; any other misfit is an error that names the file.
  Tensor read(const std::string& path, const Graph& graph, std::size_t index) const;
  // `paths` are one file for each input, or one .npz for all, which make one run; or, for a model
  // with one input, several pictures or sounds, which make a run each. `placement` is set
  // if that one input is a picture.
  static std::size_t run_count(const std::vector<std::string>& paths, const Graph& graph);
  std::vector<Tensor> read_run(const std::vector<std::string>& paths, const Graph& graph,
                               std::size_t run,
                               std::optional<Placement>* placement = nullptr) const;

 private:
  Tensor parse(const Bytes& file, const std::string& path, const Graph& graph, std::size_t index,
               std::optional<Placement>* placement = nullptr) const;

  PictureArguments pictures_;
  SoundArguments sounds_;
};

// Inputs whose first dimension is N times the model's fixed one, as N frames. An input that holds
// one frame is used for all of them.
class InputFrames {
 public:
  // `inputs` come from an `InputReader`.
  InputFrames(std::vector<Tensor> inputs, const Graph& graph);

  std::int64_t count() const { return count_; }
  const std::vector<Shape>& shapes() const { return shapes_; }  // of one frame
  std::vector<Tensor> frame(std::int64_t index) const;

 private:
  std::vector<Tensor> inputs_;
  std::vector<Shape> shapes_;
  std::int64_t count_ = 1;
};

// Seeded noise in the inputs' usual shapes. Plain wide integers, which may be indexes, are 0 or 1.
std::vector<Tensor> noise_for(const Graph& graph);

// Such as "int8[1, any, 80]".
std::string declared_type(const Graph& graph, const Port& port);

}  // namespace kvant::core::command
