#include "serialization/onnx/ml_operators.h"

#include <algorithm>
#include <numeric>

#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/json.h"

namespace kvant::core::onnx {
namespace {

ValueId float_list(Translation& node, const std::vector<float>& values) {
  return node.constant(Tensor::of_floats({std::ssize(values)}, values));
}

ValueId as_matrix(Translation& node, ValueId x) {
  return node.rank(x) >= 2 ? x : node.add(Expand{}, {x, node.list({1, 1})});
}

ValueId chosen(Translation& node, ValueId condition, ValueId if_true, ValueId if_false) {
  return node.add(Select{}, {condition, if_true, if_false}, node[if_false].dtype);
}

// Where they are equal, or both NaN.
ValueId matching(Translation& node, ValueId a, ValueId b) {
  const ValueId equal = compared(node, Compare::Op::equal, a, b);
  if (!node[a].is_real()) return equal;
  const ValueId a_is_nan = compared(node, Compare::Op::not_equal, a, a);
  const ValueId b_is_nan = compared(node, Compare::Op::not_equal, b, b);
  return compared(node, Compare::Op::either, equal,
                  compared(node, Compare::Op::both, a_is_nan, b_is_nan));
}

ValueId linear_scores(Translation& node, std::int64_t targets) {
  const std::vector<float> weights = node.reals("coefficients");
  const std::vector<float> intercepts = node.reals("intercepts");
  require(targets > 0 && !weights.empty() && std::ssize(weights) % targets == 0 &&
              (intercepts.empty() || std::ssize(intercepts) == targets),
          "it has ", weights.size(), " coefficients and ", intercepts.size(), " intercepts for ",
          targets, " scores");
  const ValueId matrix =
      node.constant(Tensor::of_floats({targets, std::ssize(weights) / targets}, weights));
  const ValueIds inputs = {feature_rows(node, DType::float32), matrix,
                           intercepts.empty() ? no_value : float_list(node, intercepts)};
  node.set_precision(node.outputs().size() - 1, {});
  return node.with_rank(node.add(MatMul{.transpose_right = true}, inputs), 2);
}

void translate_linear_regressor(Translation& node) {
  const ValueId scores = linear_scores(node, node.integer("targets", 1));
  node.give(transformed_scores(node, read_post_transform(node), scores));
}

void translate_linear_classifier(Translation& node) {
  node.accept("multi_class");  // says only how it was trained
  const Ints labels = read_class_labels(node, "classlabels_ints");
  const bool scores_one = labels.size() == 2 && node.reals("intercepts").size() == 1;
  const PostTransform transform = read_post_transform(node);
  const ValueId own = linear_scores(node, scores_one ? 1 : std::ssize(labels));
  const ValueId scores = scores_one ? with_first_class(node, own, 0) : own;
  give_best_label(node, labels, scores);
  const bool complements = scores_one && transform == PostTransform::none;
  node.give(
      complements ? with_first_class(node, own, 1) : transformed_scores(node, transform, scores),
      1);
}

void translate_scaler(Translation& node) {
  const DType dtype = node[node.input(0)].dtype == DType::float64 ? DType::float64 : DType::float32;
  ValueId x = cast(node, node.input(0), dtype);
  for (const auto& [name, op] :
       {std::pair{"offset", BinaryOp::subtract}, {"scale", BinaryOp::multiply}}) {
    if (node.has(name))
      x = binary(node, op, x, cast(node, float_list(node, node.reals(name)), dtype));
  }
  node.give(cast(node, x, DType::float32));
  node.set_precision(0, {});
}

// Each input is cut or filled with zeros to its width.
void translate_feature_vectorizer(Translation& node) {
  const Ints widths = node.integers("inputdimensions");
  ValueIds parts = node.all_inputs();
  require(widths.size() == parts.size(), "it has ", widths.size(), " widths for ", parts.size(),
          " inputs");
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const ValueId rows = node.add(Reshape{Reshape::Mode::sizes_or_same, {0, -1}},
                                  {as_matrix(node, cast(node, parts[i], DType::float32))});
    const ValueId filled = node.add(Pad{.before = {0}, .after = {widths[i]}, .axes = {1}}, {rows});
    parts[i] = node.add(Slice{{0}, {widths[i]}, {1}}, {filled});
  }
  node.give(node.with_rank(joined(node, parts, 1), 2));
  node.set_precision(0, {});
}

void translate_normalizer(Translation& node) {
  const ValueId x = cast(node, node.input(0), DType::float32);
  const int norm = node.choice("norm", {"MAX", "L1", "L2"});
  const ValueId terms =
      norm == 0 ? x : unary(node, {norm == 1 ? UnaryOp::abs : UnaryOp::square}, x);
  ValueId size = node.add(Reduce{norm == 0 ? Reduce::Kind::max : Reduce::Kind::sum, {-1}}, {terms});
  if (norm == 2) size = unary(node, {UnaryOp::sqrt}, size);
  const ValueId is_zero = compared(node, Compare::Op::equal, size, node.scalar(0));
  node.give(binary(node, BinaryOp::divide, x, chosen(node, is_zero, node.scalar(1), size)));
  node.set_precision(0, {});
}

void translate_binarizer(Translation& node) {
  const ValueId x = node.input(0);
  const ValueId reals = node[x].is_real() ? x : cast(node, x, DType::float32);
  const ValueId threshold = node.scalar(node.real("threshold", 0));
  node.give(cast(node, compared(node, Compare::Op::greater, reals, threshold), node[x].dtype));
}

void translate_imputer(Translation& node) {
  const ValueId x = node.input(0);
  const DType dtype = node[x].dtype;
  const ValueId real = node.scalar(node.real("replaced_value_float", 0));
  const ValueId whole = node.list({node.integer("replaced_value_int64", 0)});
  const ValueId imputed =
      is_float(dtype)
          ? float_list(node, node.get("imputed_value_floats", Attribute::Type::reals).reals)
          : node.list(node.get("imputed_value_int64s", Attribute::Type::integers).integers);
  node.give(chosen(node, matching(node, x, is_float(dtype) ? real : whole),
                   cast(node, imputed, dtype), x));
}

void translate_feature_extractor(Translation& node) {
  const ValueId places = node.add(Reshape{.dims = {-1}}, {node.input(1)});
  const ValueId columns = node.add(Gather{-1}, {node.input(0), places});
  node.give(as_matrix(node, node.with_rank(columns, node.rank(node.input(0)))));
}

void translate_one_hot_encoder(Translation& node) {
  if (node.has("cats_strings")) fail(Fault::unsupported, "strings");
  const ValueId x = with_new_axes(node, cast(node, node.input(0), DType::int64), {-1});
  const ValueId categories = node.list(node.get("cats_int64s", Attribute::Type::integers).integers);
  const ValueId hot = cast(node, compared(node, Compare::Op::equal, x, categories), DType::float32);
  node.set_precision(0, {});
  if (node.flag("zeros", true)) return node.give(hot);
  // An unknown category must fail the run. It looks up the second element of a list of one.
  const ValueId is_unknown = compared(
      node, Compare::Op::equal, node.add(Reduce{Reduce::Kind::max, {-1}}, {hot}), node.scalar(0));
  const ValueId one =
      node.add(Gather{}, {float_list(node, {1}), cast(node, is_unknown, DType::int32)});
  node.give(binary(node, BinaryOp::multiply, hot, one));
}

// The attribute NAME_int64s, NAME_floats or NAME_tensor.
ValueId encoder_list(Translation& node, std::string_view name) {
  if (node.has(text(name, "_int64s"))) return node.list(node.integers(text(name, "_int64s")));
  if (node.has(text(name, "_floats"))) return float_list(node, node.reals(text(name, "_floats")));
  const Attribute* tensor = node.find(text(name, "_tensor"), Attribute::Type::tensor);
  if (tensor == nullptr) fail(Fault::unsupported, "strings");
  const Tensor values = node.read_tensor(*tensor).values;
  return node.constant(values.reshaped({values.count()}));
}

void translate_label_encoder(Translation& node) {
  node.accept("default_string");
  const ValueId keys = encoder_list(node, "keys");
  const ValueId values = encoder_list(node, "values");
  require(
      node[keys].count() == node[values].count() && node[keys].dtype == node[node.input(0)].dtype,
      "it has keys ", node[keys].dtype, node[keys].shape, " for an input of ",
      node[node.input(0)].dtype, " and values ", node[values].shape);
  const ValueId real = float_list(node, {node.real("default_float", -0.0F)});
  const ValueId whole = node.list({node.integer("default_int64", -1)});
  ValueId usual = node[values].is_real() ? real : whole;
  if (node.has("default_tensor")) usual = encoder_list(node, "default");
  // The default comes first and always matches, and the last match wins.
  const ValueId hits =
      cast(node, matching(node, with_new_axes(node, node.input(0), {-1}), keys), DType::uint8);
  const ValueId padded = node.add(Pad{.axes = {-1}, .value = 1}, {hits, node.list({1, 0})});
  const ValueId place = node.add(ArgExtreme{.last_of_equals = true}, {padded}, DType::int64);
  node.give(
      node.add(Gather{}, {joined(node, {cast(node, usual, node[values].dtype), values}), place}));
  node.set_precision(0, {});
}

// Gives the matrix of scores in place of a map for each row.
void translate_zip_map(Translation& node) {
  read_class_labels(node, "classlabels_int64s");
  node.give(node.add(Convert{}, {node.input(0)}));
  node.destination().stand_ins[node.outputs()[0]] = node.has("classlabels_strings")
                                                        ? "seq(map(string,tensor(float)))"
                                                        : "seq(map(int64,tensor(float)))";
}

}  // namespace

ValueId feature_rows(Translation& node, DType dtype) {
  return as_matrix(node, cast(node, node.input(0), dtype));
}

PostTransform read_post_transform(Translation& node) {
  return static_cast<PostTransform>(
      node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"}));
}

ValueId transformed_scores(Translation& node, PostTransform transform, ValueId scores) {
  if (transform == PostTransform::none) return scores;
  if (transform == PostTransform::logistic) return unary(node, {UnaryOp::sigmoid}, scores);
  if (transform == PostTransform::softmax_zero) {
    const ValueId is_zero = compared(node, Compare::Op::equal, scores, node.scalar(0));
    scores = chosen(node, is_zero, node.scalar(-0x1p100F, node[scores].dtype), scores);
  }
  return node.with_rank(node.add(Softmax{}, {scores}), 2);
}

Ints read_class_labels(Translation& node, std::string_view integers) {
  Ints labels = node.integers(integers);
  const std::vector<std::string_view> names = node.words("classlabels_strings");
  require(labels.empty() != names.empty(), "it needs one list of class labels");
  node.graph.properties["classes"] =
      (names.empty() ? Json::list(labels) : Json::list(names)).text();
  if (names.empty()) return labels;
  std::string& lines = node.graph.metadata["class_labels"] = "";
  for (const std::string_view name : names) lines += text(name, "\n");
  labels.resize(names.size());
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

void give_best_label(Translation& node, const Ints& labels, ValueId scores) {
  const ValueId best = node.add(ArgExtreme{}, {scores}, DType::int64);
  node.give(node.with_rank(node.add(Gather{}, {node.list(labels), best}), 1));
  if (!node.words("classlabels_strings").empty())
    node.destination().stand_ins[node.outputs()[0]] = "tensor(string)";
}

ValueId with_first_class(Translation& node, ValueId scores, float total) {
  const ValueId first =
      binary(node, BinaryOp::subtract, node.scalar(total, node[scores].dtype), scores);
  return node.with_rank(joined(node, {first, scores}, 1), 2);
}

std::span<const Operator> ml_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"ai.onnx.ml.ArrayFeatureExtractor", numbers, translate_feature_extractor},
      {"ai.onnx.ml.Binarizer", numbers, translate_binarizer},
      {"ai.onnx.ml.FeatureVectorizer", numbers, translate_feature_vectorizer},
      {"ai.onnx.ml.Imputer", numbers, translate_imputer},
      {"ai.onnx.ml.LabelEncoder", numbers, translate_label_encoder},
      {"ai.onnx.ml.LinearClassifier", numbers, translate_linear_classifier},
      {"ai.onnx.ml.LinearRegressor", numbers, translate_linear_regressor},
      {"ai.onnx.ml.Normalizer", numbers, translate_normalizer},
      {"ai.onnx.ml.OneHotEncoder", numbers, translate_one_hot_encoder},
      {"ai.onnx.ml.Scaler", numbers, translate_scaler},
      {"ai.onnx.ml.TreeEnsemble", numbers, translate_tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", numbers, translate_tree_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", numbers, translate_tree_regressor},
      {"ai.onnx.ml.ZipMap", floats, translate_zip_map},
  };
  return list;
}

}  // namespace kvant::core::onnx
