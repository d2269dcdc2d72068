#include "Applications/command/common_options.h"

namespace kvant::core::command {

Options ModelArgument::options() {
  return {
      {"MODEL", &path, "A .tflite, .onnx, .gguf, .kvant or INI model", "", true},
      {"--weights", &load_options.weights, "The weights of an INI model", "FILE"},
      memory_limit_option(),
  };
}

Option ModelArgument::memory_limit_option() {
  return {"--memory-limit", &memory_limit_mib,
          "Refuse a model that needs more memory than this, in mebibytes", "MIB"};
}

Option ModelArgument::entry_option() {
  return {"--entry", &entry_name,
          "Which of the model's entries, such as a TFLite signature; by default, the first",
          "NAME"};
}

std::size_t ModelArgument::entry_of(const Model& model) const {
  return entry_name.empty() ? 0 : model.find_entry(entry_name);
}

std::shared_ptr<const Model> ModelArgument::load() const {
  LoadOptions limited = load_options;
  limited.memory_limit = memory_limit();
  return load_model(path, limited);
}

Options SettingsArguments::options() {
  return {
      {"--backend", &settings_.backend, "auto, cpu, cuda or reference", "NAME"},
      {"--threads", &settings_.threads, "How many threads the CPU backend uses", "N"},
      {"--cores", &settings_.cores, "The cores to run on, such as 2,4-7", "LIST"},
      {"--isa", &settings_.isa,
       "The most that the CPU backend may use: portable, avx2, avxvnni, avx512vnni, neon, dotprod "
       "or i8mm",
       "NAME"},
      {"--no-blas", &no_blas_, "Keep float models off OpenBLAS on older processors too"},
      {"--seed", &seed_, "Of sampling, and of the model's random operators", "N"},
  };
}

Settings SettingsArguments::settings() const {
  Settings settings = settings_;
  if (no_blas_) settings.use_blas = false;
  if (!seed_.empty()) settings.seed = within([&] { return parse_seed(seed_); }, "--seed");
  return settings;
}

Options json_option(bool& json) { return {{"--json", &json, "Print one JSON object"}}; }

}  // namespace kvant::core::command
