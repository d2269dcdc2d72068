// libFuzzer's entry points. KVANT_FUZZ_READER names the reader; scripts/fuzz sets it.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/memory_budget.h"
#include "serialization/files.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/npy/npy.h"
#include "test/fuzz/exercise.h"
#include "test/fuzz/language.h"
#include "test/fuzz/mutators.h"
#include "vision/decoder.h"

namespace kvant::core::fuzz {
namespace {

void put_file(const std::string& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

void read_kvant(std::string_view file) {
  bool has_graphs = false;
  read_strictly(file, [&](const Bytes& bytes) {
    const TensorFile content = parse_tensor_file(bytes);
    for (const auto& entry : content.tensors) dequantize(entry.second);
    has_graphs = !content.graphs.empty();
  });
  if (has_graphs) exercise_model(file);
}

void read_model(std::string_view file) { exercise_model(file); }

void read_onnx(std::string_view file) {
  [[maybe_unused]] static const bool has_external_data =
      (put_file(scratch_path("weights.bin"), std::string(256, '\1')), true);
  exercise_model(file, {.folder = scratch_path("")});
}

// The model's text, a zero byte, and its weights file of either kind.
void read_ini(std::string_view file) {
  const std::size_t end = std::min(file.find('\0'), file.size());
  put_file(scratch_path("weights"), file.substr(std::min(end + 1, file.size())));
  exercise_model(file.substr(0, end), {.weights = scratch_path("weights")});
}

void mutate_ini(std::string& file, std::mt19937& dice) {
  const std::size_t end = std::min(file.find('\0'), file.size());
  std::string model = file.substr(0, end);
  std::string weights = file.substr(std::min(end + 1, file.size()));
  const auto kind = dice() % 16;
  if (kind == 0) {
    mutate_tensor_file(weights, dice);
  } else if (kind == 1) {
    weights.resize(dice() % 256 * 4);
  } else {
    mutate_text(model, dice);
  }
  file = model + '\0' + weights;
}

// The file says nothing of itself, so its type and shape come first, a byte for each number. The
// sizes from 250 on stand for huge ones.
void read_bin(std::string_view file) {
  const auto next = [&] {
    const unsigned char byte = file.empty() ? 0 : file[0];
    file.remove_prefix(file.empty() ? 0 : 1);
    return byte;
  };
  const auto dtype = static_cast<DType>(next() % (static_cast<int>(DType::boolean) + 1));
  Ints dims(next() % 6);
  for (std::int64_t& size : dims) {
    size = next();
    if (size >= 250) size = (std::int64_t{1} << (size - 224)) - 1;
  }
  read_strictly(file, [&](const Bytes& bytes) {
    const QuantizedTensor tensor = ini::read_nntrainer_tensor(bytes, dtype, dims);
    dequantize(tensor);
    ini::write_nntrainer_tensor(tensor);
  });
}

void read_npy(std::string_view file) {
  read_strictly(file, [](const Bytes& bytes) { parse_npy(bytes).to_floats(); });
}

// Keeps the header's length, by taking from its padding or adding to it.
void mutate_npy(std::string& file, std::mt19937& dice) {
  const std::size_t start = file.find('{');
  const std::size_t end = file.find('\n', start);
  if (end == std::string::npos) return mutate_bytes(file, dice);
  std::string header = file.substr(start, end - start);
  mutate_text(header, dice);
  header.resize(end - start, ' ');
  file.replace(start, header.size(), header);
}

// A text as a detector's class names, and as its anchors.
void read_names(std::string_view file) {
  const std::map<std::string, std::string> metadata = {{"names", std::string(file)},
                                                       {"anchors", std::string(file)}};
  for (const ClassCount count : {ClassCount{3}, ClassCount{}}) labels_in_metadata(metadata, count);
  vision::Decoder({{{1, 2, 2, 18}}, 64, 64, true, &metadata}, {}).label(0);
}

struct Reader {
  std::string_view name;
  void (*read)(std::string_view file);
  Mutator mutate;
};

constexpr Reader readers[] = {
    {"kvant", read_kvant, mutate_tensor_file},
    {"tflite", read_model, mutate_tflite},
    {"gguf", read_model, mutate_gguf},
    {"tokenizer", read_tokenizer, mutate_gguf},
    {"jinja", read_jinja, mutate_jinja},
    {"onnx", read_onnx, mutate_onnx},
    {"ini", read_ini, mutate_ini},
    {"bin", read_bin, mutate_bytes},
    {"npy", read_npy, mutate_npy},
    {"names", read_names, mutate_text},
};

const Reader& chosen_reader() {
  static const char* const name = std::getenv("KVANT_FUZZ_READER");  // NOLINT(*-mt-unsafe)
  for (const Reader& reader : readers) {
    if (name != nullptr && reader.name == name) return reader;
  }
  std::fputs(
      "Set KVANT_FUZZ_READER to kvant, tflite, onnx, gguf, tokenizer, jinja, ini, bin, npy or "
      "names.\n",
      stderr);
  std::_Exit(2);
}

}  // namespace
}  // namespace kvant::core::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kvant::core;
  try {
    const BudgetScope budget(std::make_shared<MemoryBudget>(fuzz::memory_limit));
    fuzz::chosen_reader().read({data, size});
  } catch (const Error& error) {
    static const bool shows_errors = std::getenv("KVANT_FUZZ_ERRORS");  // NOLINT(*-mt-unsafe)
    if (shows_errors) std::fprintf(stderr, "refused: %s\n", error.what());
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  using namespace kvant::core::fuzz;
  std::mt19937 dice(seed);
  std::string file(data, size);
  (dice() % 16 == 0 ? mutate_bytes : chosen_reader().mutate)(file, dice);
  return file.copy(data, most);
}
// NOLINTEND(readability-identifier-naming)
