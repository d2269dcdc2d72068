#include "runtime/load.h"

#include "serialization/files.h"
#include "tensor/float_mode.h"

namespace kvant::core {

std::shared_ptr<const Model> load_model(const std::string& path, LoadOptions options) {
  if (options.folder.empty()) options.folder = folder_of(path);
  return load_model(read_file(path), options, path);
}

std::shared_ptr<const Model> load_model(const Bytes& bytes, const LoadOptions& options,
                                        const std::string& origin) {
  const StandardFloatMode float_mode;
  Graph graph = within([&] { return import_model(bytes, options); },
                       origin.empty() ? "the model" : printable(origin));
  return std::make_shared<const Model>(std::move(graph), origin);
}

}  // namespace kvant::core
