#include "serialization/formats.h"

#include "serialization/enabled_formats.h"
#include "serialization/files.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"

#ifdef KVANT_WITH_TFLITE
#include "serialization/tflite/tflite_importer.h"
#endif
#ifdef KVANT_WITH_GGUF
#include "serialization/gguf/gguf_importer.h"
#endif
#ifdef KVANT_WITH_INI
#include "serialization/ini/ini_importer.h"
#endif
#ifdef KVANT_WITH_ONNX
#include "serialization/onnx/onnx_importer.h"
#endif

namespace kvant::core {
namespace {

// The functions are null for a format that was switched off in the build.
struct ModelFormat {
  std::string_view name;
  bool (*recognises)(const Bytes&) = nullptr;
  EntryGraphs (*read)(const Bytes&, const LoadOptions&) = nullptr;
  bool takes_weights_file = false;
  bool takes_other_ports = false;
};

// Formats with a firm mark come before those that are recognised by their looks.
constexpr ModelFormat model_formats[] = {
    {"Kvant", looks_like_tensor_file,
     [](const Bytes& bytes, const LoadOptions&) { return import_kvant(bytes); }},
#ifdef KVANT_WITH_GGUF
    {"GGUF", gguf::looks_like_gguf,
     [](const Bytes& bytes, const LoadOptions&) { return import_gguf(bytes); }},
#else
    {"GGUF"},
#endif
#ifdef KVANT_WITH_TFLITE
    {"TFLite", looks_like_tflite,
     [](const Bytes& bytes, const LoadOptions& options) { return import_tflite(bytes, options); },
     false, true},
#else
    {"TFLite"},
#endif
#ifdef KVANT_WITH_INI
    {"INI", looks_like_ini,
     [](const Bytes& bytes, const LoadOptions& options) {
       return only_entry(import_ini(bytes, options));
     },
     true},
#else
    {"INI"},
#endif
#ifdef KVANT_WITH_ONNX
    {"ONNX", looks_like_onnx,
     [](const Bytes& bytes, const LoadOptions& options) {
       return only_entry(import_onnx(bytes, options));
     },
     false, true},
#else
    {"ONNX"},
#endif
};

// What people mistake for a model, by how it starts.
constexpr std::pair<std::string_view, std::string_view> foreign_files[] = {
    {"version https://git-lfs", "a Git LFS pointer (run `git lfs pull`)"},
    {"<!DOCTYPE", "a web page (download the file itself)"},
    {"<!doctype", "a web page (download the file itself)"},
    {"<html", "a web page (download the file itself)"},
    {"PK\x03\x04", "a zip archive (unpack it; export a PyTorch or Keras model first)"},
    {"\x1f\x8b", "a gzip archive (unpack it)"},
    {"\x89HDF", "an HDF5 file (export the Keras model first)"},
    {"GGUF", "a GGUF file"},
    {"\x93NUMPY", "a NumPy array"},
    {"\x89PNG", "a picture"},
    {"\xff\xd8\xff", "a picture"},
};

[[noreturn]] void refuse_unknown_format(std::string_view content) {
  std::string found = content.empty() ? "empty" : "not a model, or its start is damaged";
  for (const auto& [start, description] : foreign_files) {
    if (content.starts_with(start)) found = description;
  }
  std::string built;
  std::string switched_off;
  for (const ModelFormat& format : model_formats) {
    std::string& list = format.read != nullptr ? built : switched_off;
    list += text(list.empty() ? "" : ", ", format.name);
  }
  fail(Fault::bad_file, "it is ", found, "; expected a model in one of these formats: ", built,
       switched_off.empty() ? "" : " (switched off in this build: " + switched_off + ")");
}

}  // namespace

EntryGraphs import_model(const Bytes& bytes, const LoadOptions& options) {
  for (const ModelFormat& format : model_formats) {
    if (format.read != nullptr && bytes.size() > 0 && format.recognises(bytes)) {
      require(options.weights.empty() || format.takes_weights_file, "a ", format.name,
              " model holds its own weights; a weights file is only for an INI model");
      if (!format.takes_other_ports &&
          (!options.input_dims.empty() || options.keeps_inner_tensors)) {
        fail(Fault::unsupported,
             "other input shapes and inner tensors are for TFLite and ONNX models, not ",
             format.name, " ones");
      }
      return format.read(bytes, options);
    }
  }
  refuse_unknown_format(as_text(bytes.span()));
}

NamedTensors load_tensors(const std::string& path) {
  const Bytes bytes = read_file(path);
  const auto parse = [&]() -> NamedTensors {
#ifdef KVANT_WITH_GGUF
    if (gguf::looks_like_gguf(bytes)) {
      const gguf::GgufFile file(bytes);
      return {file.tensors.begin(), file.tensors.end()};
    }
#endif
    return parse_tensor_file(bytes).tensors;
  };
  return within(parse, printable(path));
}

std::vector<std::optional<TfliteTensor>> list_tensors([[maybe_unused]] const Bytes& tflite,
                                                      [[maybe_unused]] std::size_t subgraph) {
#ifdef KVANT_WITH_TFLITE
  return list_tflite_tensors(tflite, subgraph);
#else
  fail(Fault::unsupported, "TFLite is switched off in this build");
#endif
}

}  // namespace kvant::core
