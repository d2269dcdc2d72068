#include "Applications/command/outputs.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "Applications/command/report.h"
#include "serialization/npy/npy.h"
#include "serialization/saving.h"
#include "tensor/elements.h"

namespace kvant::core::command {
namespace {

constexpr std::int64_t shown_values = 10;

// Calls `visit` with up to `most` values: floats, or for plain integers the integers themselves.
template <class Visit>
void visit_values(const QuantizedTensor& frame, std::int64_t most, const Visit& visit) {
  const TensorType type = frame.type();
  const ParameterIndex parameter_of(type.quant, type.shape);
  const void* data = frame.codes().data();
  for (std::int64_t i = 0, count = std::min(type.count(), most); i < count; ++i) {
    if (type.dtype == DType::float64) {
      visit(load_double(type.dtype, data, i));
    } else if (type.dtype == DType::uint64) {
      visit(static_cast<const std::uint64_t*>(data)[i]);
    } else if (is_float(type.dtype)) {
      visit(load_float(type.dtype, data, i));
    } else if (type.quant) {
      visit(type.dequantizer(parameter_of(i))(load_integer(type.dtype, data, i)));
    } else {
      visit(load_integer(type.dtype, data, i));
    }
  }
}

// JSON has no numbers for NaN and the infinities, so they are strings, as in protocol buffers.
template <class Number>
const char* json_word_for(Number number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  return nullptr;
}

// Gives the values to `take` in parts, so that their text is never in memory at once.
void stream_json_values(const QuantizedTensor& frame, bool is_first,
                        const std::function<void(std::string_view)>& take) {
  constexpr std::size_t part_bytes = std::size_t{1} << 16;
  std::string part;
  visit_values(frame, INT64_MAX, [&](auto value) {
    if (!std::exchange(is_first, false)) part += ',';
    if (const char* word = json_word_for(value)) {
      part += Json(word).text();
    } else {
      std::array<char, 32> digits{};
      part.append(digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr);
    }
    if (part.size() < part_bytes) return;
    take(part);
    part.clear();
  });
  take(part);
}

}  // namespace

std::size_t class_count(const Shape& shape) {
  const int first = shape.rank() > 1 ? 1 : 0;
  const std::int64_t row = shape.count(first, shape.rank());
  const bool one_axis = std::count(shape.dims().begin() + first, shape.dims().end(), row) > 0;
  return one_axis ? static_cast<std::size_t>(row) : 0;
}

RunOutput::RunOutput(Plan plan)
    : plan_(std::move(plan)), values_(plan_.file.empty() ? "" : folder_of(plan_.file)) {
  if (plan_.labels) plan_.top = std::min(plan_.top, plan_.labels->size());
}

void RunOutput::add(const QuantizedTensor& frame, std::string_view picture) {
  dtype_ = frame.codes().dtype();
  join(frame.codes().shape());
  visit_values(frame, shown_values - count_,
               [&](auto value) { first_values_ += text("  ", value); });
  if (!plan_.file.empty()) {
    values_.append(as_text(as_npy_stores(frame.codes()).bytes().span()));
  } else if (plan_.json) {
    if (last_frame_) {
      stream_json_values(*last_frame_, spooled_values_ == 0,
                         [&](std::string_view part) { values_.append(part); });
    }
    spooled_values_ = count_;
    last_frame_ = frame;
  }
  count_ += frame.codes().count();
  if (plan_.labels) rank(frame, picture);
}

// Several scalars gain an axis.
void RunOutput::join(const Shape& frame) {
  if (++frames_ == 1) {
    first_shape_ = frame;
    dims_ = frame.dims();
    return;
  }
  require(frame.rank() == first_shape_.rank() &&
              (frame.rank() == 0 || frame.with(0, 1) == first_shape_.with(0, 1)),
          "output ", quote(plan_.name), " has the shape ", frame,
          ", which cannot be joined to the ", first_shape_, " before it");
  if (frame.rank() == 0) {
    dims_ = {frames_};
  } else {
    dims_[0] += frame[0];
  }
}

// Ties go to the lower index, and NaN comes last.
void RunOutput::rank(const QuantizedTensor& frame, std::string_view picture) {
  const auto better = [](const RankedClass& a, const RankedClass& b) {
    const auto key = [](const RankedClass& c) { return is_nan(c.score) ? -infinity : c.score; };
    return key(a) != key(b) ? key(a) > key(b) : a.index < b.index;
  };
  const std::size_t classes = class_count(first_shape_);
  const std::vector<float> scores = dequantize(frame).to_floats();
  std::vector<RankedClass> all(classes);
  for (std::size_t row = 0; row + classes <= scores.size(); row += classes) {
    for (std::size_t i = 0; i < classes; ++i) all[i] = {i, scores[row + i]};
    const auto end = all.begin() + static_cast<std::ptrdiff_t>(plan_.top);
    std::partial_sort(all.begin(), end, all.end(), better);
    best_.insert(best_.end(), all.begin(), end);
    pictures_.push_back(picture);
  }
}

void RunOutput::save() const {
  if (plan_.file.empty()) return;
  write_file_with(plan_.file, [&](const OpenFile& file) {
    file.append({bytes_in(npy_header_for(dtype_, dims_))});
    values_.replay([&](std::string_view part) { file.append({bytes_in(part)}); });
  });
}

void RunOutput::print() const { plan_.json ? print_json() : print_text(); }

void RunOutput::print_text() const {
  say(printable(plan_.name), ": ", dtype_, to_text(dims_),
      plan_.file.empty() ? "" : " in " + printable(plan_.file));
  if (!plan_.labels) return say(first_values_, count_ > shown_values ? "  ..." : "");
  const bool has_headings = pictures_.size() > 1;
  const auto line_at = [&](std::size_t line) {
    const RankedClass& best = best_[line];
    std::vector<std::string> cells = {with_decimals(best.score, 4), text(best.index),
                                      (*plan_.labels)[best.index]};
    const std::size_t row = line / plan_.top;
    const std::string heading =
        pictures_[row].empty() ? text("row ", row) : printable(pictures_[row]);
    if (has_headings) cells.insert(cells.begin(), line % plan_.top == 0 ? heading : "");
    return cells;
  };
  print_table(best_.size(), line_at, has_headings ? "lrrl" : "rrl");
}

void RunOutput::print_json() const {
  print_part(text(R"({"name":)", Json(plan_.name).text(), R"(,"type":)",
                  Json(to_text(dtype_)).text(), R"(,"shape":)", Json::list(dims_).text()));
  if (plan_.file.empty()) {
    print_part(R"(,"values":[)");
    values_.replay(print_part);
    if (last_frame_) stream_json_values(*last_frame_, spooled_values_ == 0, print_part);
    print_part("]");
  } else {
    print_part(text(R"(,"file":)", Json(plan_.file).text()));
  }
  if (plan_.labels) {
    print_part(R"(,"classes":[)");
    for (std::size_t row = 0; row < pictures_.size(); ++row) {
      Json::List classes;
      for (const RankedClass& best : std::span(best_).subspan(row * plan_.top, plan_.top)) {
        const char* word = json_word_for(best.score);
        classes.push_back(
            Json::object({{"index", best.index},
                          {"label", (*plan_.labels)[best.index]},
                          {"score", word != nullptr ? Json(word) : Json(best.score)}}));
      }
      print_part(text(row == 0 ? "" : ",", Json::list(classes).text()));
    }
    print_part("]");
  }
  print_part("}");
}

}  // namespace kvant::core::command
