#pragma once

#include "serialization/ini/builder.h"

// What each `type` of a section means.
namespace kvant::core::ini {

struct LayerType {
  std::string_view name;
  std::string_view keys;  // its own, between spaces
  Flow (*build)(Builder&, const Flows& inputs);
  bool joins = false;  // takes several inputs
};

// Also refuses keys that the type does not have.
const LayerType& layer_type_of(const Keys& keys);

// In weighted_layers.cpp.
Flow build_fully_connected(Builder& builder, const Flows& inputs);
Flow build_conv1d(Builder& builder, const Flows& inputs);
Flow build_conv2d(Builder& builder, const Flows& inputs);
Flow build_batch_normalization(Builder& builder, const Flows& inputs);
Flow build_layer_normalization(Builder& builder, const Flows& inputs);
Flow build_embedding(Builder& builder, const Flows& inputs);
Flow build_lstm(Builder& builder, const Flows& inputs);

}  // namespace kvant::core::ini
