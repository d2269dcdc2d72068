#include "Applications/command/input/pictures.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "Applications/picture/picture.h"
#include "graph/shape_inference.h"
#include "serialization/ini/words.h"

namespace kvant::core::command {
namespace {

std::array<float, 3> for_each_channel(const std::vector<float>& given, float otherwise,
                                      const char* option) {
  if (given.size() == 3) return {given[0], given[1], given[2]};
  if (given.size() > 1) throw UsageError(text(option, " takes one number or three"));
  const float all = given.empty() ? otherwise : given[0];
  return {all, all, all};
}

std::string times_255(const std::vector<float>& given, float otherwise) {
  std::string list;
  for (const float number : given) list += text(list.empty() ? "" : ",", number * 255);
  return list.empty() ? text(otherwise * 255) : list;
}

// The other inputs' dynamic sizes stay open.
bool accepts_picture_shape(Graph graph, const Port& port, const Ints& dims) {
  try {
    graph.set_shape(port.value, dims);
    infer_shapes(graph, {.folding = Folding::keep_codes});
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The port's dimensions, with one of the dynamic ones set to the channels that its layers accept.
Ints with_probed_channels(const ShapeProbe& accepts, const Port& port,
                          std::vector<std::size_t> axes, const Frame& frame) {
  std::erase_if(axes, [&](std::size_t axis) { return port.dims[axis] != dynamic_size; });
  if (axes.empty()) return port.dims;
  if (axes.back() < port.dim_names.size()) {
    const std::string name = ini::lowercase(port.dim_names[axes.back()]);
    if (name == "c" || name.find("chan") != std::string::npos) axes = {axes.back()};
  }
  const auto with = [&](std::size_t axis, std::int64_t channels) {
    Ints dims = port.dims;
    dims[axis] = channels;
    return dims;
  };
  // The picture's own size may be one that the model refuses in any layout.
  for (const std::int64_t side : {224, 256, frame.width}) {
    for (const std::int64_t channels : {3, 1}) {
      for (const std::size_t axis : axes) {
        Ints dims = with(axis, channels);
        if (dims.size() == 4 && dims[0] == dynamic_size) dims[0] = 1;
        std::replace(dims.begin(), dims.end(), dynamic_size, side);
        if (accepts(port, dims)) return with(axis, channels);
      }
    }
  }
  return with(axes[0], 3);
}

#ifdef KVANT_WITH_PICTURES
bool is_picture(const Bytes& file) { return picture_is_recognised(file.data(), file.size()) != 0; }

picture decoded_picture(const Bytes& file) {
  picture decoded{};
  if (const char* fault = picture_decode(file.data(), file.size(), &decoded)) {
    fail(Fault::bad_file, fault);
  }
  return decoded;
}
#else
bool is_picture(const Bytes& /*file*/) { return false; }
picture decoded_picture(const Bytes& /*file*/) { return {}; }
#endif

}  // namespace

Options PictureArguments::options() {
  return {
      {"--fit",
       &fit_,
       "How a picture meets the input's size; by default, stretch",
       "",
       false,
       {"stretch", "crop", "letterbox"}},
      {"--mean", &mean_,
       "The model sees (pixel - mean) / std, for pixels of 0 to 255. With neither option, 8-bit "
       "inputs get the pixels as their codes, and others pixel / 255",
       "M[,M,M]"},
      {"--std", &deviation_, "See --mean", "S[,S,S]"},
      {"--pixel-range",
       &pixel_range_,
       "The brightest pixel that --mean and --std are meant for; by default, 255. Model cards give "
       "them for 1",
       "",
       false,
       {"1", "255"}},
      {"--layout",
       &layout_,
       "Where the channels are, if the model leaves a doubt",
       "",
       false,
       {"nchw", "nhwc"}},
      {"--bgr", &bgr_, "The model's channels are blue, green, red"},
      {"--padding", &padding_,
       "The pixel value of a letterbox's bars; by default, 0. Many YOLO models expect 114",
       "VALUE"},
      {"--width", &width_, "For a dynamic width; by default, the picture's", "N"},
      {"--height", &height_, "For a dynamic height; by default, the picture's", "N"},
  };
}

bool PictureArguments::recognises(const Bytes& file) { return is_picture(file); }

// Fractions alone, with nothing above 1, would feed values in the hundreds.
void PictureArguments::refuse_levels_for_0_to_1(const FrameOptions& options) const {
  bool has_fraction = false;
  for (const auto& levels : {options.mean, options.deviation}) {
    for (const float level : levels) {
      if (std::fabs(level) > 1) return;
      has_fraction = has_fraction || level != std::trunc(level);
    }
  }
  if (!has_fraction) return;
  throw UsageError(
      text("this mean and deviation are for pixels of 0 to 1, but pixels run to 255; "
           "add --pixel-range 1, or write --mean ",
           times_255(mean_, 0), " --std ", times_255(deviation_, 1)));
}

FrameOptions PictureArguments::frame_options() const {
  FrameOptions options{.padding = padding_, .bgr = bgr_};
  if (fit_ != "stretch") options.fit = fit_ == "crop" ? Fit::crop : Fit::letterbox;
  if (!layout_.empty()) {
    options.layout =
        layout_ == "nchw" ? PictureLayout::channels_first : PictureLayout::channels_last;
  }
  if (mean_.empty() && deviation_.empty() && pixel_range_.empty()) return options;
  options.mean = for_each_channel(mean_, 0, "--mean");
  options.deviation = for_each_channel(deviation_, 1, "--std");
  if (std::count(deviation_.begin(), deviation_.end(), 0) > 0) throw UsageError("--std is 0");
  if (pixel_range_.empty()) refuse_levels_for_0_to_1(options);
  if (pixel_range_ == "1") {
    if (std::ranges::max(options.mean) > 1)
      throw UsageError("this mean is for pixels of 0 to 255; leave out --pixel-range 1");
    for (float& mean : options.mean) mean *= 255;
    for (float& deviation : options.deviation) deviation *= 255;
  }
  return options;
}

const Ints& PictureArguments::dims_with_channels(const Graph& graph, const Port& port,
                                                 const Frame& frame) const {
  const std::size_t rank = port.dims.size();
  if (rank != 3 && rank != 4) return port.dims;
  std::vector<std::size_t> axes;
  if (layout_ != "nhwc") axes.push_back(rank - 3);
  if (layout_ != "nchw") axes.push_back(rank - 1);
  for (const std::size_t axis : axes) {
    if (port.dims[axis] == 1 || port.dims[axis] == 3) return port.dims;
  }
  const ShapeProbe by_layers = [&](const Port& input, const Ints& dims) {
    return accepts_picture_shape(graph, input, dims);
  };
  if (!dims_.contains(&port))
    dims_[&port] = with_probed_channels(probe_ ? probe_ : by_layers, port, axes, frame);
  return dims_[&port];
}

Tensor PictureArguments::tensor_for(const Bytes& file, const Graph& graph, const Port& port,
                                    std::optional<Placement>* placement) const {
  FrameOptions options = frame_options();
  const picture decoded = decoded_picture(file);
  const std::unique_ptr<void, void (*)(void*)> owner(decoded.pixels, std::free);
  const Frame frame{.width = decoded.width,
                    .height = decoded.height,
                    .planes = {{{decoded.pixels, decoded.bytes}}}};

  Ints dims = dims_with_channels(graph, port, frame);
  const PictureAxes axes = PictureAxes::of(dims, options.layout);
  options.layout =
      axes.channels < axes.rows ? PictureLayout::channels_first : PictureLayout::channels_last;
  if (dims[axes.rows] == dynamic_size) dims[axes.rows] = height_ > 0 ? height_ : decoded.height;
  if (dims[axes.columns] == dynamic_size) dims[axes.columns] = width_ > 0 ? width_ : decoded.width;
  std::replace(dims.begin(), dims.end(), dynamic_size, std::int64_t{1});

  const TensorType type{graph[port.value].dtype, dims, graph[port.value].quant};
  type.quant.check(type.dtype, type.shape);
  Tensor tensor(type.dtype, type.shape);
  FrameMapping mapping;
  for (; options.batch_index < (axes.batch < 0 ? 1 : dims[0]); ++options.batch_index)
    mapping = write_frame(frame, options, type, tensor.data());
  if (placement != nullptr)
    *placement = {file, {0, 0, frame.width, frame.height}, mapping, type.shape, options.layout};
  return tensor;
}

}  // namespace kvant::core::command
