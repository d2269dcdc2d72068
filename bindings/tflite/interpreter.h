#pragma once

#include <deque>
#include <mutex>

#include "bindings/tflite/model_source.h"
#include "bindings/tflite/port.h"

namespace kvant::lite {

class Interpreter;

// The inputs and outputs of one entry, which take TFLite's steps: resize, allocate, invoke.
class Subgraph {
 public:
  Subgraph(Interpreter& owner, Runner& runner);

  void resize(Port& input, const int* dims, int rank);
  void allocate();
  void invoke();

  Interpreter& owner;
  std::deque<Port> inputs;
  std::deque<Port> outputs;

 private:
  void follow_outputs();

  Runner& runner_;
  bool is_allocated_ = false;
};

class Interpreter {
 public:
  Interpreter(std::shared_ptr<const ModelSource> source, Settings settings);

  Subgraph& main() { return main_; }
  Subgraph& signature(const std::string& key);
  const std::vector<std::string>& signature_keys() const { return keys_; }
  void cancel();
  void reset();
  // Resizes the main subgraph's runner, or replaces it if the file fixes other shapes.
  void resize_main(const std::vector<Shape>& shapes);

 private:
  struct Entry {
    Entry(Interpreter& owner, Runner lent) : runner(std::move(lent)), subgraph(owner, runner) {}
    Runner runner;
    Subgraph subgraph;
  };

  std::shared_ptr<const ModelSource> source_;
  Settings settings_;
  std::mutex replacing_;  // the runner, which another thread may cancel
  Runner runner_;
  Subgraph main_;
  std::vector<std::string> keys_;
  std::map<std::string, Entry> others_;
};

}  // namespace kvant::lite
