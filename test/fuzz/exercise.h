#pragma once

#include <string_view>

#include "serialization/formats.h"

namespace kvant::core::fuzz {

// Small enough that what fits is quick to run.
inline constexpr std::int64_t memory_limit = std::int64_t{4} << 20;

// Calls `read` with a copy of `content` whose slack AddressSanitizer guards meanwhile.
void read_strictly(std::string_view content, const std::function<void(const Bytes&)>& read);

// Loads, prepares and runs a model, with settings and inputs that follow from its content. It may
// throw `Error`; any other exception is a finding.
void exercise_model(std::string_view content, LoadOptions options = {});

}  // namespace kvant::core::fuzz
