#include "Applications/command/pictures.h"

#include <algorithm>
#include <cstdlib>

#include "Applications/picture/picture.h"
#include "image/frame.h"

namespace kvant::core::command {
namespace {

std::array<float, 3> for_each_channel(const std::vector<float>& given, float otherwise,
                                      const char* option) {
  if (given.size() == 3) return {given[0], given[1], given[2]};
  if (given.size() > 1) throw UsageError(text(option, " takes one number or three"));
  const float all = given.empty() ? otherwise : given[0];
  return {all, all, all};
}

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
      {"--bgr", &bgr_, "The model's channels are blue, green, red"},
      {"--padding", &padding_,
       "The pixel value of a letterbox's bars; by default, 0. Many YOLO models expect 114",
       "VALUE"},
      {"--width", &width_, "For a dynamic width; by default, the picture's", "N"},
      {"--height", &height_, "For a dynamic height; by default, the picture's", "N"},
  };
}

bool PictureArguments::recognises(const Bytes& file) {
  return picture_is_recognised(file.data(), file.size()) != 0;
}

Tensor PictureArguments::tensor_for(const Bytes& file, const Graph& graph, const Port& port) const {
  FrameOptions options{.padding = padding_, .bgr = bgr_};
  if (fit_ != "stretch") options.fit = fit_ == "crop" ? Fit::crop : Fit::letterbox;
  if (!mean_.empty() || !deviation_.empty()) {
    options.mean = for_each_channel(mean_, 0, "--mean");
    options.deviation = for_each_channel(deviation_, 1, "--std");
    if (std::count(deviation_.begin(), deviation_.end(), 0) > 0) throw UsageError("--std is 0");
  }
  const PictureAxes axes = PictureAxes::of(port.dims, options.layout);
  options.layout =
      axes.channels < axes.rows ? PictureLayout::channels_first : PictureLayout::channels_last;

  picture decoded{};
  if (const char* fault = picture_decode(file.data(), file.size(), &decoded)) {
    fail(Fault::bad_file, fault);
  }
  const std::unique_ptr<void, void (*)(void*)> owner(decoded.pixels, std::free);
  Ints dims = port.dims;
  if (dims[axes.rows] == dynamic_size) dims[axes.rows] = height_ > 0 ? height_ : decoded.height;
  if (dims[axes.columns] == dynamic_size) dims[axes.columns] = width_ > 0 ? width_ : decoded.width;
  std::replace(dims.begin(), dims.end(), dynamic_size, std::int64_t{1});

  const TensorType type{graph[port.value].dtype, dims, graph[port.value].quant};
  type.quant.check(type.dtype, type.shape);
  Tensor tensor(type.dtype, type.shape);
  const Frame frame{.width = decoded.width,
                    .height = decoded.height,
                    .planes = {{{decoded.pixels, decoded.bytes}}}};
  for (; options.batch_index < (axes.batch < 0 ? 1 : dims[0]); ++options.batch_index) {
    write_frame(frame, options, type, tensor.data());
  }
  return tensor;
}

}  // namespace kvant::core::command
