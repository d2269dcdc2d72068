#include "test/support/seeds.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "serialization/kvant/checksum.h"
#include "serialization/kvant/model_file.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

const char* seeds_folder() { return std::getenv("KVANT_TEST_SEEDS"); }  // NOLINT(*-mt-unsafe)

}  // namespace

void keep_seed(std::string_view reader, std::string_view content) {
  constexpr std::size_t largest_seed = 16384;
  if (seeds_folder() == nullptr || content.size() > largest_seed) return;
  const std::string folder = text(seeds_folder(), "/", reader);
  std::filesystem::create_directories(folder);
  std::ofstream(text(folder, "/", checksum({bytes_in(content)})), std::ios::binary) << content;
}

void keep_seed(const Graph& graph) {
  if (seeds_folder() == nullptr) return;
  const ScratchFolder folder;
  try {
    save_model(folder.path("seed"), graph);
  } catch (const Error&) {
    return;  // some tests build graphs that no file can hold
  }
  keep_seed("kvant", folder.read("seed"));
}

}  // namespace kvant::core::testing
