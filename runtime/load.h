#pragma once

#include "runtime/model.h"
#include "serialization/formats.h"

namespace kvant::core {

// Files that the model refers to are looked for beside it, unless `options` names a folder.
std::shared_ptr<const Model> load_model(const std::string& path, LoadOptions options = {});

// The model may keep `bytes`, which must not change afterwards. `origin` names them in messages.
std::shared_ptr<const Model> load_model(const Bytes& bytes, const LoadOptions& options = {},
                                        const std::string& origin = {});

// From the caller's memory, which may go afterwards.
std::shared_ptr<const Model> load_copied_model(const void* data, std::size_t size,
                                               const LoadOptions& options);

}  // namespace kvant::core
