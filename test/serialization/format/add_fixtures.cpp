#include <unistd.h>

#include <cstdio>

#include "graph/use_def.h"
#include "runtime/runner.h"
#include "serialization/kvant/model_file.h"
#include "test/serialization/format/fixtures.h"
#include "test/serialization/format/recipes.h"

// Usage: add_fixtures FOLDER
// Writes the files of each recipe that has none yet. It never changes one that exists.
namespace kvant::core::testing {
namespace {

bool is_absent(const std::string& path) { return access(path.c_str(), F_OK) != 0; }

void add_fixture(Recipe& recipe, const std::string& stem) {
  if (recipe.entries.empty()) recipe.entries = only_entry(recipe.graph);
  for (EntryGraph& entry : recipe.entries) eliminate_dead_code(entry.graph);
  Runner runner(std::make_shared<const Model>(recipe.entries), Settings{.backend = "reference"});
  NamedTensors runs;
  for (std::size_t run = 0; run < recipe.runs.size(); ++run) {
    const std::vector<Tensor>& inputs = recipe.runs[run];
    const std::vector<QuantizedTensor> outputs = runner.run_on(inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) runs[input_key(run, i)] = inputs[i];
    for (std::size_t i = 0; i < outputs.size(); ++i) runs[output_key(run, i)] = outputs[i].codes();
  }
  save_tensors(stem + ".runs", runs);
  save_model(stem + ".kvant", recipe.entries);
  std::printf("added %s\n", recipe.name.c_str());
}

void add_fixtures(const std::string& folder) {
  if (const std::string path = folder + "/tensors.kvant"; is_absent(path)) {
    save_tensors(path, fixture_tensors());
  }
  for (Recipe& recipe : recipes()) {
    const std::string stem = folder + "/" + recipe.name;
    if (is_absent(stem + ".kvant")) within([&] { add_fixture(recipe, stem); }, recipe.name);
  }
}

}  // namespace
}  // namespace kvant::core::testing

int main(int count, char** arguments) {
  try {
    kvant::core::require(count == 2, "usage: add_fixtures FOLDER");
    kvant::core::testing::add_fixtures(arguments[1]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
