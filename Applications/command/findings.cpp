#include "Applications/command/findings.h"

#include "serialization/files.h"
#include "serialization/ini/words.h"
#include "vision/picture_input.h"

#ifdef KVANT_WITH_PICTURES
#include <stb_image_write.h>

#include "Applications/picture/drawing.h"
#endif

namespace kvant::core::command {

Options Findings::options() {
  return {
      {"--decoder",
       &options_.head,
       "What the outputs mean, if their shapes leave a doubt",
       "NAME",
       false,
       {std::begin(vision::head_names), std::end(vision::head_names)}},
      {"--anchors", &options_.anchors, "Of a YOLO model that needs them: widths and heights",
       "FILE|LIST"},
      {"--threshold", &options_.threshold, "The lowest score of a box; by default, 0.4", "SCORE"},
      {"--draw", &drawing_path_, "Write the picture with what was found in it", "FILE.png"}};
}

bool Findings::is_asked_for() const {
  return !options_.head.empty() || !options_.anchors.empty() || !drawing_path_.empty();
}

void Findings::check_options(std::size_t inputs) const {
  if (drawing_path_.empty()) return;
  if (inputs != 1) throw UsageError("--draw takes one picture");
  if (!ini::lowercase(drawing_path_).ends_with(".png"))
    throw UsageError("--draw writes a PNG file; name it .png");
}

void Findings::add(const std::vector<QuantizedTensor>& results,
                   const std::optional<Placement>& placement, const Graph& graph,
                   const std::string& labels, std::string_view picture) {
  if (!placement) {
    if (is_asked_for())
      throw UsageError("--decoder, --anchors and --draw are for a model of one picture");
    return;
  }
  std::vector<Shape> shapes;
  std::vector<TensorType> types;
  std::vector<vision::Output> outputs;
  types.reserve(results.size());
  for (const QuantizedTensor& result : results) {
    shapes.push_back(result.codes().shape());
    outputs.push_back({&types.emplace_back(result.type()), result.codes().data()});
  }
  if (std::exchange(shapes_, shapes) != shapes) {
    const vision::PictureModel model =
        vision::describe_picture_model(placement->shape, placement->layout, shapes, graph.metadata);
    decoder_.reset();
    options_.labels = labels;
    try {
      // A classifier's outputs are reported with their labels already.
      if (is_asked_for() || vision::guess_head(model, false) != vision::Head::classes)
        decoder_.emplace(model, options_);
    } catch (const Error& error) {
      if (is_asked_for() || !labels.empty()) throw;
      warn("no boxes are shown: ", error.what());
    }
  }
  if (!decoder_) return;
  const auto& found = decoder_->decode(outputs, placement->mapping, placement->area);
  if (!drawing_path_.empty()) draw(placement->file, found);
  if (!decoder_->gives_boxes()) return;
  has_boxes_ = true;
  Json::List list;
  for (const vision::Finding& box : found) {
    const std::string& label = decoder_->label(box.class_index);
    rows_.push_back({with_decimals(box.score, 3), text(box.class_index), with_decimals(box.left, 0),
                     with_decimals(box.top, 0), with_decimals(box.right, 0),
                     with_decimals(box.bottom, 0), label, printable(picture)});
    list.push_back(
        Json::object({{"index", box.class_index},
                      {"label", label},
                      {"score", box.score},
                      {"box", Json::list(std::vector{box.left, box.top, box.right, box.bottom})}}));
  }
  lists_.push_back(Json::list(list));
}

void Findings::draw([[maybe_unused]] const Bytes& file,
                    [[maybe_unused]] const std::vector<vision::Finding>& found) {
  require(decoder_->head() != vision::Head::raw,
          "the model's outputs fit no decoder, so there is nothing to draw");
#ifdef KVANT_WITH_PICTURES
  picture photo{};
  if (const char* fault = picture_decode(file.data(), file.size(), &photo))
    fail(Fault::bad_file, fault);
  const std::unique_ptr<void, void (*)(void*)> owner(photo.pixels, std::free);
  const canvas surface = canvas_of(&photo);
  // The best lies on top. Classes would all lie in one place.
  for (std::size_t i = decoder_->gives_boxes() ? found.size() : min<std::size_t>(found.size(), 1);
       i-- > 0;) {
    const vision::Finding& box = found[i];
    const kvant_finding shown{box.class_index, decoder_->label(box.class_index).c_str(),
                              box.score,       box.left,
                              box.top,         box.right,
                              box.bottom};
    draw_finding(&surface, &shown);
  }
  std::string png;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
  };
  if (stbi_write_png_to_func(append, &png, photo.width, photo.height, 3, photo.pixels, 0) == 0)
    throw std::bad_alloc();
  write_file(drawing_path_, {bytes_in(png)});
#endif
}

void Findings::print() const {
  if (!has_boxes_) return;
  say("Found ", rows_.size(), " object(s)");
  if (rows_.empty()) return;
  Table rows = {{"score", "class", "left", "top", "right", "bottom", "", ""}};
  rows.insert(rows.end(), rows_.begin(), rows_.end());
  print_table(rows, "rrrrrrll");
}

}  // namespace kvant::core::command
