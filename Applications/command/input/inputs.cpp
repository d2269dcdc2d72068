#include "Applications/command/input/inputs.h"

#include <algorithm>
#include <cstring>

#include "Applications/command/input/arrays.h"
#include "Applications/command/input/npz.h"
#include "graph/declared_dims.h"
#include "serialization/files.h"
#include "serialization/npy/npy.h"
#include "tensor/elements.h"

namespace kvant::core::command {
namespace {

#ifdef KVANT_WITH_PICTURES
constexpr const char* picture_kinds = "a JPEG, PNG, WebP or BMP picture, ";
#else
constexpr const char* picture_kinds = "";
#endif

// 0 if the shape does not fit the port.
std::int64_t frames_in(const Shape& shape, const Port& port) {
  if (shape.dims().size() != port.dims.size()) return 0;
  std::int64_t frames = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::int64_t wanted = port.dims[axis];
    if (wanted == dynamic_size || wanted == shape[axis]) continue;
    if (axis > 0 || wanted == 0 || shape[0] % wanted != 0) return 0;
    frames = shape[0] / wanted;
  }
  return frames;
}

// A file that gives a usual batch size, as a .tflite does, often works at no other. So that size
// counts as fixed wherever the inputs allow it.
std::vector<Port> with_usual_batches(const std::vector<Port>& ports,
                                     const std::vector<Tensor>& inputs) {
  std::vector<Port> fixed = ports;
  std::int64_t count = 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Port& port = fixed.at(i);
    if (port.dims.size() > 1 && !port.usual_dims.empty()) port.dims[0] = port.usual_dims[0];
    const std::int64_t frames = frames_in(inputs[i].shape(), port);
    if (frames <= 0 || (frames > 1 && count > 1 && frames != count)) return ports;
    count = std::max(count, frames);
  }
  return fixed;
}

Tensor array_for(const Tensor& array, const Graph& graph, const Port& port) {
  Tensor tensor = in_input_type(array, graph[port.value]);
  const DType dtype = graph[port.value].dtype;
  if (tensor.dtype() != dtype || frames_in(tensor.shape(), port) == 0) {
    const QuantParams& quant = graph[port.value].quant;
    fail(Fault::invalid_argument, "it holds ", array.dtype(), tensor.shape(), "; input ",
         quote(port.name), " expects ", declared_type(graph, port),
         quant && tensor.dtype() != dtype ? text(" (", quant, ")") : "");
  }
  return tensor;
}

Tensor part_of(const Tensor& whole, const Shape& shape, std::int64_t index) {
  if (is_4_bit(whole.dtype())) {
    Tensor part(whole.dtype(), shape);
    for (std::int64_t i = 0; i < shape.count(); ++i) {
      store_integer(whole.dtype(), part.data(), i,
                    load_integer(whole.dtype(), whole.data(), index * shape.count() + i));
    }
    return part;
  }
  const std::uint64_t size = bytes_of(whole.dtype(), shape.count());
  return {whole.dtype(), shape, whole.bytes().slice(index * size, size)};
}

}  // namespace

Options InputReader::options() {
  Options all = pictures_.options();
  for (Option& option : sounds_.options()) all.push_back(std::move(option));
  return all;
}

Tensor InputReader::parse(const Bytes& file, const std::string& path, const Graph& graph,
                          std::size_t index, std::optional<Placement>* placement) const {
  const Port& port = graph.inputs.at(index);
  return within(
      [&] {
        if (PictureArguments::recognises(file))
          return pictures_.tensor_for(file, graph, port, placement);
        if (looks_like_npy(file)) return array_for(parse_npy(file), graph, port);
        if (looks_like_npz(file)) return array_for(load_npz_input(path, graph, index), graph, port);
        if (SoundArguments::recognises(file)) return sounds_.tensor_for(file, graph, port);
        fail(Fault::bad_file, file.size() == 0 ? "it is empty" : "it has another format",
             "; expected a NumPy .npy or .npz file, ", picture_kinds,
             "or a sound such as WAV or FLAC");
      },
      printable(path));
}

Tensor InputReader::read(const std::string& path, const Graph& graph, std::size_t index) const {
  return parse(read_file(path), path, graph, index);
}

std::size_t InputReader::run_count(const std::vector<std::string>& paths, const Graph& graph) {
  return graph.inputs.size() == 1 && paths.size() > 1 ? paths.size() : 1;
}

std::vector<Tensor> InputReader::read_run(const std::vector<std::string>& paths, const Graph& graph,
                                          std::size_t run,
                                          std::optional<Placement>* placement) const {
  if (run_count(paths, graph) > 1) {
    const std::string& path = paths.at(run);
    const Bytes file = read_file(path);
    if (!looks_like_npy(file) && !looks_like_npz(file))
      return {parse(file, path, graph, 0, placement)};
  }
  if (paths.size() == 1 && graph.inputs.size() == 1)
    return {parse(read_file(paths[0]), paths[0], graph, 0, placement)};
  std::vector<Tensor> tensors;
  tensors.reserve(graph.inputs.size());
  if (paths.size() == 1 && graph.inputs.size() > 1) {
    if (const Bytes file = read_file(paths[0]); looks_like_npz(file)) {
      for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
        tensors.push_back(parse(file, paths[0], graph, i));
      }
      return tensors;
    }
  }
  if (paths.size() != graph.inputs.size()) {
    std::string wanted;
    for (const Port& port : graph.inputs) {
      wanted += text("\n  ", quote(port.name), " ", declared_type(graph, port));
    }
    fail(Fault::invalid_argument, paths.size(), " input file(s) given; the model takes ",
         graph.inputs.size(), wanted.empty() ? "" : ":", wanted);
  }
  for (std::size_t i = 0; i < paths.size(); ++i) tensors.push_back(read(paths[i], graph, i));
  return tensors;
}

InputFrames::InputFrames(std::vector<Tensor> inputs, const Graph& graph)
    : inputs_(std::move(inputs)) {
  const std::vector<Port> ports = with_usual_batches(graph.inputs, inputs_);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = ports.at(i);
    const Shape& shape = inputs_[i].shape();
    const std::int64_t frames = frames_in(shape, port);
    require(frames > 0, "input ", quote(port.name), " has the shape ", shape, "; expected ",
            declared_type(graph, port));
    require(frames == 1 || count_ == 1 || frames == count_, "input ", quote(port.name), " holds ",
            frames, " frames, but an earlier input holds ", count_);
    count_ = std::max(count_, frames);
    shapes_.push_back(frames > 1 ? shape.with(0, port.dims[0]) : shape);
  }
}

std::vector<Tensor> InputFrames::frame(std::int64_t index) const {
  std::vector<Tensor> parts;
  parts.reserve(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const bool whole = inputs_[i].shape() == shapes_[i];
    parts.push_back(whole ? inputs_[i] : part_of(inputs_[i], shapes_[i], index));
  }
  return parts;
}

std::vector<Tensor> noise_for(const Graph& graph) {
  std::vector<Tensor> inputs;
  std::uint64_t state = 1;
  for (const Port& port : graph.inputs) {
    const TensorType type{graph[port.value].dtype, usual_shape(port), graph[port.value].quant};
    void* data = inputs.emplace_back(type.dtype, type.shape).data();
    const bool may_be_index = !type.quant && !is_8_bit(type.dtype);
    for (std::int64_t i = 0, count = type.count(); i < count; ++i) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      const auto bits = static_cast<std::int64_t>(state >> 40);
      if (is_float(type.dtype)) {
        store_float(type.dtype, data, i, static_cast<float>(bits) * 0x1p-23F - 1);
      } else {
        store_integer(type.dtype, data, i, may_be_index ? bits & 1 : bits);
      }
    }
  }
  return inputs;
}

std::string declared_type(const Graph& graph, const Port& port) {
  return text(graph[port.value].dtype, declared_dims_text(port.dims, port.dim_names));
}

}  // namespace kvant::core::command
