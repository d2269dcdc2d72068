#pragma once

#include "Applications/command/command.h"
#include "graph/graph.h"

namespace kvant::core::command {

// How sound files become inputs. Nothing is resampled or mixed.
class SoundArguments {
 public:
  Options options();

  static bool recognises(const Bytes& file);
  // A dynamic length takes the whole sound. For a fixed one it is cut into frames, which are joined
  // along the first axis; silence fills the last.
  Tensor tensor_for(const Bytes& file, const Graph& graph, const Port& port) const;

 private:
  void check_rate(int rate, const Graph& graph) const;

  int rate_ = 0;
  mutable int first_rate_ = 0;  // where the model's is unknown, all files must at least agree
};

}  // namespace kvant::core::command
