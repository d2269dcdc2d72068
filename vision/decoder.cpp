#include "vision/decoder.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "serialization/encoding.h"
#include "serialization/files.h"
#include "serialization/ini/words.h"
#include "tensor/math.h"

namespace kvant::core::vision {
namespace {

constexpr std::size_t most_anchor_bytes = 4096;

// Commas, blanks, brackets or an x lie between the numbers.
std::vector<float> parse_anchors(std::string_view content) {
  require(content.size() <= most_anchor_bytes, "there are over ", most_anchor_bytes, " bytes");
  const std::string utf8 = text_as_utf8(content);
  std::string_view list = utf8;
  std::vector<float> sizes;
  while (!list.empty()) {
    const std::size_t end = min(list.find_first_of(",xX[] \t\r\n"), list.size());
    if (end > 0) sizes.push_back(ini::parse_real(list.substr(0, end)));
    require(end == 0 || sizes.back() > 0, "a size is ", sizes.empty() ? 0 : sizes.back());
    list.remove_prefix(min(end + 1, list.size()));
  }
  return sizes;
}

std::vector<float> read_anchors(const std::string& given, const PictureModel& model) {
  if (given.empty())
    return within([&] { return parse_anchors(model.note("anchors")); }, "the model's anchors");
  const bool is_file = access(given.c_str(), F_OK) == 0;
  const Bytes file = is_file ? read_file(given) : Bytes();
  return within([&] { return parse_anchors(is_file ? as_text(file.span()) : given); },
                "the anchors ", quote(given), is_file ? "" : " are no file, nor a list of sizes");
}

// No picture has more, and comparing them in pairs must stay quick.
constexpr std::size_t most_candidates = 30000;

// Intersection over union.
float overlap_of(const Finding& a, const Finding& b) {
  const auto area = [](const Finding& box) {
    return (box.right - box.left) * (box.bottom - box.top);
  };
  const float common = max(0.0F, min(a.right, b.right) - max(a.left, b.left)) *
                       max(0.0F, min(a.bottom, b.bottom) - max(a.top, b.top));
  return common / (area(a) + area(b) - common);
}

// Leaves the best first, without those that overlap a better one of their class by more.
void keep_best(std::vector<Finding>& found, float overlap, std::size_t most) {
  // In full, so that no library's way of sorting decides a tie.
  std::ranges::sort(found, {}, [](const Finding& a) {
    return std::tuple(-a.score, a.class_index, a.top, a.left, a.bottom, a.right);
  });
  std::size_t kept = 0;
  for (std::size_t i = 0; i < min(found.size(), most_candidates) && kept < most; ++i) {
    const bool repeats = std::any_of(found.data(), found.data() + kept, [&](const Finding& better) {
      return better.class_index == found[i].class_index && overlap_of(better, found[i]) > overlap;
    });
    if (!repeats) found[kept++] = found[i];
  }
  found.resize(kept);
}

Head head_of(const PictureModel& model, const DecoderOptions& options) {
  if (options.head.empty() || options.head == "auto")
    return guess_head(model, !options.anchors.empty() || !model.note("anchors").empty());
  const auto head = static_cast<Head>(
      ini::choose("decoder", options.head, {std::begin(head_names), std::end(head_names)}));
  std::string shapes;
  for (const Shape& shape : model.outputs) shapes += text(" ", shape);
  require(could_be(head, model), "the outputs", shapes, " do not fit the decoder ", options.head);
  return head;
}

}  // namespace

Decoder::Decoder(const PictureModel& model, const DecoderOptions& options)
    : shapes_(model.outputs), head_(head_of(model, options)), channels_last_(model.channels_last) {
  require(options.threshold >= 0 && options.threshold <= 1 && options.overlap >= 0 &&
              options.overlap <= 1,
          "the threshold is ", options.threshold, " and the overlap ", options.overlap,
          "; expected 0 to 1");
  reader_.width = static_cast<float>(model.width);
  reader_.height = static_cast<float>(model.height);
  reader_.threshold = options.threshold == 0 && gives_boxes() ? 0.4F : options.threshold;
  overlap_ = options.overlap > 0 ? options.overlap : 0.45F;
  most_ = options.most > 0 ? options.most : gives_boxes() ? 300 : 5;
  if (head_ == Head::raw) return;
  std::size_t& classes = reader_.class_count;
  if (head_ == Head::classes) classes = shapes_[0].count();
  if (head_ == Head::yolov5) classes = shapes_[0][2] - 5;
  if (head_ == Head::yolov8) {
    box_axis_ = model.has_cells(shapes_[0][1]) && !model.has_cells(shapes_[0][2]) ? 1 : 2;
    classes = max<std::int64_t>(shapes_[0][3 - box_axis_] - 4, 1);
    // Key points or masks follow the scores.
    if (model.note("task") == "pose" || model.note("task") == "segment")
      classes = min(classes,
                    labels_in_metadata(*model.metadata, std::nullopt).value_or(Labels(1)).size());
  }
  if (head_ == Head::yolo_anchors) {
    anchors_ = read_anchors(options.anchors, model);
    plan_grids(model);
  }
  const ClassCount known = classes > 0 ? ClassCount{classes} : std::nullopt;
  labels_ = options.labels.empty() ? labels_in_metadata(*model.metadata, known).value_or(Labels{})
                                   : load_labels(options.labels, known);
  // Post-processing does not count the background, which many of its label files list.
  if (head_ == Head::ssd && !labels_.empty() &&
      (labels_[0] == "???" || ini::lowercase(labels_[0]) == "background"))
    labels_.erase(labels_.begin());
}

void Decoder::plan_grids(const PictureModel& model) {
  require(!anchors_.empty(),
          "the model has anchor-based heads: give their sizes as anchors, those of the finest head "
          "first");
  const std::int64_t per_cell = std::ssize(anchors_) / 2 / std::ssize(shapes_);
  const std::int64_t fields = per_cell > 0 ? model.channels_of(shapes_[0]) / per_cell : 0;
  std::multimap<std::int64_t, std::size_t> by_size;
  for (const Shape& grid : shapes_) {
    require(fields > 5 && model.channels_of(grid) == per_cell * fields &&
                std::ssize(anchors_) == 2 * per_cell * std::ssize(shapes_),
            "the number of anchors does not fit the model's heads");
    by_size.emplace(-grid.count(), by_size.size());
  }
  for (const auto& [size, output] : by_size) grids_.push_back(output);
  reader_.class_count = fields - 5;
}

FrameOptions Decoder::frame_options() const {
  const bool pads =
      head_ == Head::yolov5 || head_ == Head::yolov8 || head_ == Head::yolo_end_to_end;
  return {.fit = pads ? Fit::letterbox : Fit::stretch, .padding = 114};
}

const std::string& Decoder::label(std::size_t class_index) {
  if (class_index < labels_.size()) return labels_[class_index];
  return unnamed_.try_emplace(class_index, text("class ", class_index)).first->second;
}

void Decoder::rank_classes(const Output& output) {
  reader_.load(output);
  std::vector<float>& scores = reader_.values;
  std::ranges::replace_if(scores, [](float x) { return !is_finite(x); }, -0x1p100F);
  // Logits become chances.
  if (const auto [lowest, highest] = std::ranges::minmax(scores); lowest < 0 || highest > 1.001F) {
    float sum = 0;
    for (float& score : scores) sum += score = math::exp_of_negative(score - highest);
    for (float& score : scores) score /= sum;
  }
  // Ties go to the lower index.
  for (std::size_t rank = 0; rank < min(most_, scores.size()); ++rank) {
    const auto best = std::ranges::max_element(scores);
    if (*best < reader_.threshold) break;
    reader_.found.push_back(
        {static_cast<std::size_t>(best - scores.begin()), std::exchange(*best, -1)});
  }
}

const std::vector<Finding>& Decoder::decode(std::span<const Output> outputs,
                                            const FrameMapping& mapping, const Rect& area) {
  reader_.found.clear();
  if (head_ == Head::raw) return reader_.found;
  for (std::size_t i = 0; i < shapes_.size(); ++i) {
    require(outputs[i].type->shape == shapes_[i], "output ", i, " has changed its shape from ",
            shapes_[i], " to ", outputs[i].type->shape);
  }
  if (head_ == Head::classes) rank_classes(outputs[0]);
  if (head_ == Head::yolov5 || head_ == Head::yolov8)
    reader_.read_centres(outputs[0], box_axis_, head_ == Head::yolov5);
  if (head_ == Head::yolo_end_to_end) reader_.read_corners(outputs[0]);
  if (head_ == Head::ssd) reader_.read_ssd(outputs);
  for (std::size_t i = 0; i < grids_.size(); ++i) {
    const std::size_t share = anchors_.size() / grids_.size();
    reader_.read_grid(outputs[grids_[i]], channels_last_,
                      std::span(anchors_).subspan(i * share, share));
  }
  // The last two kinds have dropped their own repeats.
  if (gives_boxes())
    keep_best(reader_.found, head_ < Head::yolo_end_to_end ? overlap_ : infinity, most_);
  const auto place = [&](float& edge, bool is_x, bool is_far) {
    const auto first = static_cast<float>(is_x ? area.x : area.y);
    const float end = first + static_cast<float>(is_x ? area.width : area.height);
    const float mapped = is_x ? edge * mapping.scale_x + mapping.offset_x
                              : edge * mapping.scale_y + mapping.offset_y;
    edge = gives_boxes() ? clamped(mapped, first, end) : is_far ? end : first;
  };
  for (Finding& box : reader_.found) {
    place(box.left, true, false);
    place(box.top, false, false);
    place(box.right, true, true);
    place(box.bottom, false, true);
  }
  std::erase_if(reader_.found,
                [](const Finding& box) { return box.right <= box.left || box.bottom <= box.top; });
  return reader_.found;
}

}  // namespace kvant::core::vision
