#pragma once

#include "generation/jinja/syntax.h"
#include "generation/jinja/value.h"

namespace kvant::core::generation::jinja {

// A template is a program from an untrusted file, so its work and its depth are limited.
std::string render(const Node& source, const Variables& variables);

}  // namespace kvant::core::generation::jinja
