#include <algorithm>

#include "bindings/python/native/turns.h"

namespace kvant::python {
namespace {

using Plane = std::pair<py::object, std::size_t>;  // with its stride
using FrameLayout = std::tuple<kvant_pixel_format, kvant_color_space, int, int>;
using Triple = std::array<float, 3>;
// A fit, a layout, a region, a mean, a deviation, padding, and whether the model takes BGR.
using FrameChoices =
    std::tuple<kvant_fit, kvant_layout, std::array<int, 4>, Triple, Triple, float, bool>;

// Keeps the planes' memory in place.
struct HeldFrame : Frame {
  HeldFrame(const std::vector<Plane>& given, const FrameLayout& layout)
      : Frame(std::get<0>(layout), std::get<2>(layout), std::get<3>(layout)) {
    color_space = std::get<1>(layout);
    detail::require(given.size() <= buffers.size(), "a frame has at most three planes");
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Buffer& buffer = buffers[i].emplace(given[i].first);
      planes[i] = {buffer.data(), buffer.bytes(), given[i].second};
    }
  }

  std::array<std::optional<Buffer>, 3> buffers;
};

FrameOptions frame_options_from(const FrameChoices& choices) {
  const auto& [fit, axes, region, mean, deviation, padding, bgr] = choices;
  FrameOptions options(fit);
  options.layout = axes;
  options.region = {region[0], region[1], region[2], region[3]};
  std::ranges::copy(mean, options.mean);
  std::ranges::copy(deviation, options.deviation);
  options.padding = padding;
  options.bgr = bgr ? 1 : 0;
  return options;
}

py::tuple convert_frame(const std::vector<Plane>& planes, const FrameLayout& layout,
                        const FrameChoices& choices, kvant_dtype dtype, const Shape& shape,
                        py::handle quantization) {
  const HeldFrame frame(planes, layout);
  const FrameOptions options = frame_options_from(choices);
  const Tensor input(static_cast<DType>(dtype), shape, nullptr, 0, quantization_from(quantization));
  const FrameMapping to = without_gil([&] { return input.write_frame(frame, options); });
  return py::make_tuple(tuple_of(input.get()),
                        py::make_tuple(to.scale_x, to.scale_y, to.offset_x, to.offset_y));
}

py::tuple make_recognizer(
    py::handle capsule,
    const std::tuple<std::string, std::string, std::string, float, float, std::size_t>& given,
    const SettingsTuple& settings) {
  const Model& model = from_capsule<Model>(capsule);
  RecognizerOptions options;
  std::tie(options.decoder, options.labels, options.anchors, options.threshold, options.overlap,
           options.most) = given;
  auto made = without_gil([&] {
    return std::make_unique<TakingTurns<Recognizer>>(
        Recognizer(model, options, settings_from(settings)));
  });
  const Recognizer& recognizer = made->object;
  return py::make_tuple(to_capsule(std::move(made)), recognizer.decoder(),
                        recognizer.frame_options.fit, recognizer.frame_options.padding);
}

py::list recognize(py::handle capsule, const std::vector<Plane>& planes, const FrameLayout& layout,
                   const FrameChoices& choices) {
  auto& shared = from_capsule<TakingTurns<Recognizer>>(capsule);
  const HeldFrame frame(planes, layout);
  const std::lock_guard turn(shared.turns);
  shared.object.frame_options = frame_options_from(choices);
  py::list rows;
  for (const Finding& one : without_gil([&] { return shared.object(frame); }))
    rows.append(py::make_tuple(to_str(one.label), one.score,
                               py::make_tuple(one.left, one.top, one.right, one.bottom),
                               one.class_index));
  return rows;
}

}  // namespace

void add_frame_functions(py::module_& module) {
  module.def("convert_frame", convert_frame);
  module.def("make_recognizer", make_recognizer);
  module.def("recognize", recognize);
}

}  // namespace kvant::python
