#pragma once

#include <random>
#include <string>

// Changes that keep most of a file's structure, so that they get past its parser to the layers.
namespace kvant::core::fuzz {

using Mutator = void (*)(std::string& file, std::mt19937& dice);

// libFuzzer's own changes.
void mutate_bytes(std::string& file, std::mt19937& dice);
// Of JSON, INI or a Python literal: changes a number or a name, or adds or drops an item.
void mutate_text(std::string& file, std::mt19937& dice);
// Changes a number, or what an offset points at.
void mutate_tflite(std::string& file, std::mt19937& dice);
// Changes, adds or drops one field at any depth, and mends the lengths around it.
void mutate_onnx(std::string& file, std::mt19937& dice);
// Of a .kvant or safetensors file: changes its header or a tensor, and mends the checksums.
void mutate_tensor_file(std::string& file, std::mt19937& dice);

// A file in a folder that this process owns, and removes when it ends.
std::string scratch_path(const std::string& name);

}  // namespace kvant::core::fuzz
