#pragma once

#include <list>

#include "runtime/model.h"
#include "runtime/program.h"

namespace kvant::core {

// A runner's program, and those of the shapes that it had before, since sentences and sounds come
// in the same lengths again and again. They take turns in one arena, which only grows. Under a
// memory limit none is kept, and each gets an arena of its own size.
class RecentPrograms {
 public:
  // How many earlier programs are kept, and what their layers and constants may hold. Stated in
  // docs/embedding.md.
  static constexpr int most_kept = 128;
  static constexpr std::int64_t most_kept_bytes = std::int64_t{32} << 20;

  RecentPrograms(std::shared_ptr<const Model> model, std::size_t entry_graph)
      : model_(std::move(model)), source_(&model_->graph(entry_graph)) {}

  // The program for these shapes of the inputs. The present one stays usable until `switch_to`.
  Program& find_or_make(const std::vector<Shape>& shapes, BackendList backends);
  // Makes one from `find_or_make` the present one, with zeros as its inputs and outputs.
  void switch_to(Program& program) noexcept;

 private:
  struct Entry {
    std::vector<Shape> shapes;
    std::unique_ptr<Program> program;
    std::int64_t bytes = 0;
  };

  std::unique_ptr<Program> make(const std::vector<Shape>& shapes, BackendList backends);

  std::shared_ptr<const Model> model_;
  const Graph* source_;
  std::list<Entry> entries_;  // the last one used comes first
  Bytes arena_;
  bool keeps_earlier_ = false;
  Packing packing_ = Packing::fastest;  // the most that has fitted the memory limit
};

}  // namespace kvant::core
