#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "serialization/onnx/messages.h"

namespace kvant::core::onnx {

// A model's own functions, which are translated anew at each call.
class Functions {
 public:
  // `model` must outlive it.
  Functions(const ModelMessage& model, std::size_t file_bytes);

  const FunctionMessage* called_by(const NodeMessage& node) const;
  // The body, with the call's attributes in place of the references to them.
  const GraphMessage& instantiate(const FunctionMessage& function, const NodeMessage& call);

 private:
  GraphMessage substituted(const GraphMessage& graph, const FunctionMessage& function,
                           const NodeMessage& call);

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      by_name_;
  std::deque<GraphMessage> instances_;
  // Functions that call each other twice over could make a small file stand for any amount of work.
  std::int64_t allowed_items_;
  std::int64_t items_ = 0;
};

}  // namespace kvant::core::onnx
