#include "Applications/command/outputs.h"

#include <algorithm>
#include <utility>

#include "Applications/command/inputs.h"
#include "Applications/command/report.h"
#include "tensor/elements.h"

namespace kvant::core::command {
namespace {

struct RankedClass {
  std::size_t index = 0;
  float score = 0;
};
using Ranking = std::vector<RankedClass>;

// For each row. Ties go to the lower index, and NaN comes last.
std::vector<Ranking> best_classes(const RunOutput& output, std::size_t top) {
  const std::size_t classes = output.class_count();
  const auto better = [](const RankedClass& a, const RankedClass& b) {
    const auto key = [](const RankedClass& c) { return is_nan(c.score) ? -infinity : c.score; };
    return key(a) != key(b) ? key(a) > key(b) : a.index < b.index;
  };
  std::vector<Ranking> rankings;
  Ranking all(classes);
  for (const QuantizedTensor& frame : output.frames) {
    const std::vector<float> scores = dequantize(frame).to_floats();
    for (std::size_t row = 0; row + classes <= scores.size(); row += classes) {
      for (std::size_t i = 0; i < classes; ++i) all[i] = {i, scores[row + i]};
      Ranking& best = rankings.emplace_back(std::min(top, classes));
      std::partial_sort_copy(all.begin(), all.end(), best.begin(), best.end(), better);
    }
  }
  return rankings;
}

// Calls `visit` with up to `most` values: floats, or for plain integers the integers themselves.
template <class Visit>
void visit_values(const RunOutput& output, std::int64_t most, const Visit& visit) {
  for (const QuantizedTensor& frame : output.frames) {
    const TensorType type = frame.type();
    const ParameterIndex parameter_of(type.quant, type.shape);
    const void* data = frame.codes().data();
    for (std::int64_t i = 0, count = type.count(); i < count; ++i) {
      if (most-- == 0) return;
      if (is_float(type.dtype)) {
        visit(load_float(type.dtype, data, i));
      } else if (type.quant) {
        visit(type.dequantizer(parameter_of(i))(load_integer(type.dtype, data, i)));
      } else {
        visit(load_integer(type.dtype, data, i));
      }
    }
  }
}

std::vector<Tensor> codes_by_frame(const RunOutput& output) {
  std::vector<Tensor> parts;
  parts.reserve(output.frames.size());
  for (const QuantizedTensor& frame : output.frames) parts.push_back(frame.codes());
  return parts;
}

}  // namespace

Tensor RunOutput::codes() const { return joined(codes_by_frame(*this)); }

std::size_t RunOutput::class_count() const {
  const Shape& shape = frames.front().codes().shape();
  const int first = shape.rank() > 1 ? 1 : 0;
  const std::int64_t row = shape.count(first, shape.rank());
  const bool one_axis = std::count(shape.dims().begin() + first, shape.dims().end(), row) > 0;
  return one_axis ? static_cast<std::size_t>(row) : 0;
}

void RunOutput::print(int top, const std::vector<std::string>& row_names) const {
  const Shape shape = joined_shape(codes_by_frame(*this));
  say(printable(name), ": ", frames.front().codes().dtype(), shape,
      file.empty() ? "" : " in " + printable(file));
  if (!labels) {
    constexpr std::int64_t shown = 10;
    std::string line;
    visit_values(*this, shown, [&](auto value) { line += text("  ", value); });
    say(line, shape.count() > shown ? "  ..." : "");
    return;
  }
  const std::vector<Ranking> rankings = best_classes(*this, top);
  Table rows;
  for (std::size_t row = 0; row < rankings.size(); ++row) {
    std::string heading =
        rankings.size() == row_names.size() ? printable(row_names[row]) : text("row ", row);
    for (const RankedClass& best : rankings[row]) {
      rows.push_back({with_decimals(best.score, 4), text(best.index), (*labels)[best.index]});
      if (rankings.size() > 1) rows.back().insert(rows.back().begin(), std::exchange(heading, ""));
    }
  }
  print_table(rows, rankings.size() > 1 ? "lrrl" : "rrl");
}

Json RunOutput::as_json(int top) const {
  Json object = Json::object({{"name", name},
                              {"type", to_text(frames.front().codes().dtype())},
                              {"shape", Json::list(joined_shape(codes_by_frame(*this)).dims())}});
  if (file.empty()) {
    Json::List values;
    visit_values(*this, INT64_MAX, [&](auto value) { values.emplace_back(value); });
    object.add("values", Json::list(values));
  } else {
    object.add("file", file);
  }
  if (!labels) return object;
  Json::List rows;
  for (const Ranking& ranking : best_classes(*this, top)) {
    Json::List classes;
    for (const RankedClass& best : ranking) {
      classes.push_back(Json::object(
          {{"index", best.index}, {"label", (*labels)[best.index]}, {"score", best.score}}));
    }
    rows.push_back(Json::list(classes));
  }
  object.add("classes", Json::list(rows));
  return object;
}

}  // namespace kvant::core::command
