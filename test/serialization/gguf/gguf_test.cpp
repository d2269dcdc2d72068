#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "test/support/gguf_writer.h"
#include "test/support/language_model.h"
#include "test/support/scratch_folder.h"
#include "test/support/seeds.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

TEST(Gguf, LogitsDependNeitherOnThePromptsPartsNorOnThreadsNorOnCapacity) {
  for (const LanguageModelPlan& plan : {LanguageModelPlan{"llama", DType::q4_0, 96},
                                        {"qwen2", DType::q4_k, 256, 1},
                                        {"qwen3", DType::bfloat16, 40},
                                        {"gemma3", DType::q8_0, 64}}) {
    const auto model = model_of(random_language_model(plan));
    for (int seed = 0; seed < 6; ++seed) {
      SCOPED_TRACE(text(plan.family, ", seed ", seed));
      Random random(seed);
      expect_steps_match_whole(
          model, {.backend = "cpu", .threads = static_cast<int>(random.integer(1, 4))}, random);
    }
  }
}

TEST(Gguf, TensorsAndModelsAreSavedExactlyAndAtTheirSize) {
  const ScratchFolder folder;
  for (int type = static_cast<int>(DType::q4_0); type <= static_cast<int>(DType::iq4_xs); ++type) {
    const GgufWriter file =
        random_language_model({.weights = static_cast<DType>(type), .width = 256, .blocks = 1});
    const std::string path = folder.write("model.gguf", file.bytes());
    save_tensors(folder.path("tensors"), load_tensors(path));
    const NamedTensors tensors = load_tensors(folder.path("tensors"));
    for (const auto& [name, tensor] : file.tensors)
      EXPECT_TRUE(tensors.at(name).codes() == tensor) << name;

    // After running, since packing gives the file's own pages back.
    const auto model = load_model(path);
    const std::vector<Tensor> ids = {Tensor::of_ints(DType::int64, {1, 3}, {1, 39, 7})};
    const QuantizedTensor logits = Runner(model, {.backend = "cpu"}).run_on(ids)[0];
    save_model(folder.path("model"), model->lowered_entries());
    EXPECT_TRUE(identical(
        Runner(load_model(folder.path("model")), {.backend = "reference"}).run_on(ids)[0], logits));
    EXPECT_LT(folder.read("model").size(), file.bytes().size() + 30'000);
  }
}

TEST(Gguf, WhatIsUnknownOrDoesNotAddUpIsNamed) {
  const std::pair<std::function<void(GgufWriter&)>, const char*> cases[] = {
      {[](auto& f) { f.set_string("general.architecture", "mamba"); },
       "is 'mamba' (supported: llama"},
      {[](auto& f) { f.values.erase("llama.block_count"); }, "'llama.block_count' is missing"},
      {[](auto& f) { f.set_integer("llama.attention.head_count", 0); },
       "'llama.attention.head_count' is '0'"},
      {[](auto& f) { f.set_integer("llama.block_count", 1 << 20); },
       "'blk.2.attn_norm.weight' is missing"},
      {[](auto& f) { f.set_integer("llama.feed_forward_length", 64); },
       "'blk.0.ffn_gate.weight' is q4_0"},
      {[](auto& f) { f.set_integer("llama.expert_count", 8); }, "mixture of experts"},
      {[](auto& f) { f.set_integer("llama.rope.dimension_count", 7); }, "it turns 7 elements"},
      {[](auto& f) { f.set_string("llama.rope.scaling.type", "spiral"); }, "'spiral'"},
      {[](auto& f) { f.set_integer("general.alignment", 24); }, "expected a power of two"},
      {[](auto& f) { f.set_integer("general.alignment", 4096); }, "expected a multiple of 4096"},
      {[](auto& f) { f.set_integer("split.count", 2); }, "one part of a split model"},
      {[](auto& f) { f.values["odd"] = std::string("\x63\0\0\0", 4); },
       "key 'odd': its type is number 99"},
      {[](auto& f) { f.values["long"] = std::string("\x08\0\0\0", 4) + std::string(8, '\xff'); },
       "key 'long': "},
      {[](auto& f) { f.tensors["blk.0.lora"] = floats({1}, {1}); }, "'blk.0.lora' has no place"},
  };
  for (const auto& [change, words] : cases) {
    GgufWriter file = random_language_model();
    change(file);
    keep_seed("gguf", file.bytes());
    EXPECT_TRUE(fails_with([&] { model_of(file); }, words));
  }
}

TEST(Gguf, AnUnknownTypeOrVersionIsNamed) {
  const std::string good = random_language_model().bytes();
  const auto refuses = [&](std::size_t place, char byte, const char* words) {
    std::string file = good;
    file[place] = byte;
    return fails_with([&] { load_model(Bytes::copy_of(file.data(), file.size())); }, words);
  };
  EXPECT_TRUE(refuses(4, 1, "GGUF version 1"));
  EXPECT_TRUE(refuses(12, 1, "tensors; the limit is"));
  const std::string_view name = "token_embd.weight";
  EXPECT_TRUE(
      refuses(good.find(name) + name.size() + 20, 16, "'token_embd.weight': its type is IQ2_XXS"));
}

TEST(Gguf, ACutFileIsRefusedWhereverItEnds) {
  const std::string file = random_language_model({.blocks = 1}).bytes();
  for (std::size_t size = 4; size < file.size(); size += 7)
    EXPECT_TRUE(fails_with([&] { load_model(Bytes::copy_of(file.data(), size)); }, "")) << size;
}

TEST(Gguf, ATokenOrPositionOutOfRangeFailsTheRun) {
  for (const char* family : {"llama", "qwen2", "qwen3", "gemma3"}) {
    const GgufWriter file = random_language_model({.family = family, .blocks = 1});
    keep_seed("gguf", file.bytes());
    Stepper stepper(model_of(file), {}, 1);
    EXPECT_TRUE(fails_with([&] { stepper.feed({40}, 0); }, "40"));
    EXPECT_TRUE(fails_with([&] { stepper.feed({1, 2}, 31); }, "do not fit a cache that holds 32"));
    EXPECT_EQ(stepper.feed({1, 2}, 30).size(), 40U);
  }
}

}  // namespace
}  // namespace kvant::core::testing
