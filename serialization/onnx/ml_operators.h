#pragma once

#include "serialization/onnx/operators.h"

// What the operators of the domain ai.onnx.ml share.
namespace kvant::core::onnx {

// Input 0 as [rows, features] of this type. A vector is one row.
ValueId feature_rows(Translation& node, DType dtype);

// The attribute `post_transform`, by the number that `TreeEnsemble` gives it.
enum class PostTransform : std::uint8_t { none, softmax, logistic, softmax_zero };
PostTransform read_post_transform(Translation& node);
ValueId transformed_scores(Translation& node, PostTransform transform, ValueId scores);

// A classifier's labels, from the attribute `integers`. For strings they are 0, 1 and so on.
Ints read_class_labels(Translation& node, std::string_view integers);
// Gives the label of each row's best score as output 0.
void give_best_label(Translation& node, const Ints& labels, ValueId scores);
// The columns [total - scores, scores], for a classifier that scores only the second of two
// classes.
ValueId with_first_class(Translation& node, ValueId scores, float total);

void translate_tree_classifier(Translation& node);
void translate_tree_regressor(Translation& node);
void translate_tree_ensemble(Translation& node);

}  // namespace kvant::core::onnx
