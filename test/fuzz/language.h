#pragma once

#include <random>
#include <string>

namespace kvant::core::fuzz {

// Of a GGUF file. The texts are parts of the file itself, so that they meet its tokens.
void read_tokenizer(std::string_view file);
void read_jinja(std::string_view source);

// Keeps the file's length, and so its offsets.
void mutate_gguf(std::string& file, std::mt19937& dice);
void mutate_jinja(std::string& source, std::mt19937& dice);

}  // namespace kvant::core::fuzz
