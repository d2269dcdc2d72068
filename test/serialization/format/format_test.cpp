#include <filesystem>
#include <set>

#include "layers/layer_list.h"
#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/kvant/model_file.h"
#include "serialization/kvant/stored_text.h"
#include "test/serialization/format/fixtures.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

// Every release must open the files in fixtures/, which stand for those that users have saved.
namespace kvant::core::testing {
namespace {

constexpr const char* never_rewrite =
    "Users have files like this one. Mend the code, and never rewrite or remove a fixture.";
constexpr const char* how_to_add =
    "Add a recipe under a new name to test/serialization/format/recipes.cpp, run `ninja -C build "
    "add-fixtures`, "
    "and commit the two new files. Leave the old recipes and files as they are.";

std::string fixture(const std::string& name) {
  return KVANT_SOURCE_FOLDER "/test/serialization/format/fixtures/" + name;
}

constexpr const char* version_1 = "";
constexpr const char* version_2 = "version_2/";

// Without their endings.
std::set<std::string> model_fixtures(std::initializer_list<std::string> folders) {
  std::set<std::string> stems;
  for (const std::string& folder : folders) {
    for (const auto& file : std::filesystem::directory_iterator(fixture(folder))) {
      if (file.path().extension() == ".runs")
        stems.insert(fixture(folder + file.path().stem().string()));
    }
  }
  return stems;
}

struct Attribute {
  std::string name;
  std::string value;  // as in a file
  std::vector<std::string> words;

  // A recurrent cell's functions have the words of `unary`.
  bool borrows_words() const { return name.ends_with("_function"); }
};

class AttributeLister final : public Fields {
 public:
  static std::vector<Attribute> of(const Layer& layer) {
    AttributeLister lister;
    layer.visit(lister);
    return lister.found_;
  }

  void operator()(std::string_view name, bool& value) override { add(name, value); }
  void operator()(std::string_view name, std::int64_t& value) override { add(name, value); }
  void operator()(std::string_view name, float& value) override { add(name, stored_float(value)); }
  void operator()(std::string_view name, Ints& values) override { add(name, Json::list(values)); }
  void operator()(std::string_view name, std::vector<float>& values) override {
    Json::List list;
    for (const float value : values) list.emplace_back(stored_float(value));
    add(name, Json::list(list));
  }
  void operator()(std::string_view name, std::string& value) override { add(name, value); }
  void word(std::string_view name, int& index, Words words) override {
    found_.push_back({text(name), text(words.begin()[index]), {words.begin(), words.end()}});
  }

 private:
  void add(std::string_view name, const Json& value) {
    found_.push_back({text(name), value.text()});
  }

  std::vector<Attribute> found_;
};

// Names the layer, each word that it has, and each attribute that is off its default.
void note_uses(const Layer& layer, std::set<std::string>& uses) {
  uses.insert(text(layer.name()));
  const std::vector<Attribute> plain = AttributeLister::of(layer_named(layer.name()).value());
  const std::vector<Attribute> given = AttributeLister::of(layer);
  for (std::size_t i = 0; i < given.size(); ++i) {
    const std::string name = text(layer.name(), ".", given[i].name);
    if (given[i].value != plain[i].value) uses.insert(name);
    uses.insert(text(name, "=", given[i].value));
  }
}

TEST(Format, TensorsOfEveryTypeAndSchemeStillLoad) {
  const NamedTensors expected = fixture_tensors();
  EXPECT_TRUE(load_tensors(fixture("tensors.kvant")) == expected) << never_rewrite;
  EXPECT_TRUE(load_tensors(fixture("version_2/tensors.kvant")) == expected) << never_rewrite;
  const ScratchFolder folder;
  save_tensors(folder.path("again"), expected);
  EXPECT_EQ(folder.read("again"), as_text(read_file(fixture("version_2/tensors.kvant")).span()));
}

void expect_same_runs(const std::shared_ptr<const Model>& model, const NamedTensors& runs,
                      const char* backend) {
  Runner runner(model, {.backend = backend, .use_blas = false});
  std::size_t used = 0;
  for (std::size_t run = 0; runs.contains(output_key(run, 0)); ++run) {
    std::vector<Tensor> inputs(model->graph().inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = runs.at(input_key(run, i)).codes();
    const std::vector<QuantizedTensor> outputs = runner.run_on(inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(identical(outputs[i].codes(), runs.at(output_key(run, i))))
          << output_key(run, i) << " on " << backend;
    }
    used += inputs.size() + outputs.size();
  }
  EXPECT_EQ(used, runs.size());
}

TEST(Format, ModelsStillGiveTheirOutputs) {
  const ScratchFolder folder;
  for (const std::string& stem : model_fixtures({version_1, version_2})) {
    SCOPED_TRACE(stem + ".kvant: " + never_rewrite);
    const NamedTensors runs = load_tensors(stem + ".runs");
    const auto model = load_model(stem + ".kvant");
    expect_same_runs(model, runs, "reference");
    expect_same_runs(model, runs, "cpu");
    save_model(folder.path("lowered"), model->lowered_entries());
    expect_same_runs(load_model(folder.path("lowered")), runs, "cpu");
  }
}

// So the reader misses nothing, and what the writer writes does not drift.
TEST(Format, ModelsAreWrittenBackByteForByte) {
  const ScratchFolder folder;
  for (const std::string& stem : model_fixtures({version_2})) {
    const Bytes file = read_file(stem + ".kvant");
    save_model(folder.path("again"), import_kvant(file));
    EXPECT_EQ(folder.read("again"), as_text(file.span())) << stem << ": " << never_rewrite;
  }
}

TEST(Format, AModelOfVersion1LosesNothingOnItsWayToVersion2) {
  const ScratchFolder folder;
  for (const std::string& stem : model_fixtures({version_1})) {
    SCOPED_TRACE(stem);
    const Bytes file = read_file(stem + ".kvant");
    ASSERT_NE(as_text(file.span()).find(R"("kvant.version":"1")"), std::string::npos)
        << never_rewrite;
    save_model(folder.path("new"), import_kvant(file));
    EXPECT_NE(folder.read("new").find(R"("kvant.version":"2")"), std::string::npos);
    const TensorFile before = parse_tensor_file(file);
    const TensorFile after = parse_tensor_file(read_file(folder.path("new")));
    EXPECT_EQ(after.metadata, before.metadata);
    expect_same_runs(load_model(folder.path("new")), load_tensors(stem + ".runs"), "cpu");
    // Only branches and counted results have another form.
    if (stem.ends_with("/stream") || stem.ends_with("/detections")) continue;
    EXPECT_EQ(after.graphs, before.graphs);
    EXPECT_TRUE(after.tensors == before.tensors);
  }
}

TEST(Format, EntriesAndNamesOfDimensionsStillMeanTheSame) {
  const std::string path = fixture("version_2/entries.kvant");
  const auto model = load_model(path);
  ASSERT_EQ(model->entry_count(), 3U);
  EXPECT_EQ(model->entry_name(0), "add");
  const Graph& second = model->graph(model->find_entry("scale\xff"));
  EXPECT_EQ(second.inputs[0].dim_names, (std::vector<std::string>{"batch", ""}));
  EXPECT_EQ(second.states[0].variable, model->graph().states[0].variable);
  EXPECT_TRUE(
      fails_with([&] { model->graph(2); }, "entry 'train': it needs:\n  the operator FlexSave"));
  EXPECT_EQ(load_tensors(path).size(), 2U);  // the weight and the first value, once each
}

TEST(Format, EntriesAreCheckedAndBounded) {
  const ScratchFolder folder;
  const TensorFile good = parse_tensor_file(read_file(fixture("version_2/entries.kvant")));
  const auto refuses = [&](const TensorFile& file, std::string_view words) {
    save_tensor_file(folder.path("bad"), file);
    return fails_with([&] { load_model(folder.path("bad"))->graph(1); }, words);
  };
  std::string many = R"([{"graph":"main"})";
  for (std::size_t i = 0; i < max_entries; ++i)
    many += text(R"(,{"refusal":"","name":")", i, R"("})");
  const std::pair<std::string, const char*> lists[] = {
      {"", "its entries: its JSON is damaged"},
      {"[]", "there are none"},
      {many + "]", "257 entries; the limit is 256"},
      {R"([{"graph":"main"},{"graph":"entry 1"}])", "the name '' is used twice"},
      {R"([{"graph":"main"},{"graph":"main","name":"b"}])", "the graph 'main' is used twice"},
      {R"([{"graph":"main"},{"graph":"none","name":"b"}])", "entry 'b': the key 'none' is missing"},
      {R"([{"graph":"main","refusal":""}])", "either a graph or a refusal"},
      {R"([{"graph":"main","speed":1}])", "'speed' is unknown"},
      {R"([{"refusal":"no\u001b[2J"}])", "no\\x1b[2J"},
  };
  for (const auto& [list, words] : lists) {
    TensorFile bad = good;
    bad.entries = list;
    EXPECT_TRUE(refuses(bad, words)) << words;
  }
  const char* const changes[][3] = {
      {R"(["batch",""])", R"(["batch"])", "it names 1 dimensions, and has 2"},
      {R"("variable":7)", R"("variable":-7)", "found -7"},
      {R"("initial":"total")", R"("initial":"w")", "the variable 'total' starts as"},
  };
  for (const auto& [from, to, words] : changes) {
    TensorFile bad = good;
    bad.graphs.replace(bad.graphs.rfind(from), std::strlen(from), to);
    EXPECT_TRUE(refuses(bad, words)) << to;
  }
}

TEST(Format, NamesSizesAndMetadataStillMeanTheSame) {
  const auto model = load_model(fixture("stream.kvant"));
  const Graph& graph = model->graph();
  EXPECT_EQ(graph.inputs[0].name, "frames\xff");
  EXPECT_EQ(graph.inputs[0].aliases, std::vector<std::string>{"serving:0"});
  EXPECT_EQ(graph.outputs[0].dims, (Ints{dynamic_size, 2}));
  EXPECT_EQ(Runner(model).input_type(0).shape, (Shape{3, 2}));
  EXPECT_EQ(graph.metadata.at("labels"), "no\nyes\n");
  EXPECT_EQ(graph.metadata.at("blob\n"), std::string("\0\xff\\x00", 6));
}

TEST(Format, FixturesUseEveryTypeSchemeLayerAttributeAndWord) {
  std::set<std::string> uses;
  for (const std::string& stem : model_fixtures({version_2})) {
    const Graph graph = import_kvant(read_file(stem + ".kvant"))[0].graph;
    for (const Node& node : graph.nodes) note_uses(node.layer, uses);
    for (const Value& value : graph.values) {
      uses.insert({to_text(value.dtype), text("scheme ", static_cast<int>(value.quant.scheme()))});
    }
  }
  std::string missing;
  const auto need = [&](const std::string& use) {
    missing += uses.contains(use) ? "" : use + "\n";
  };
  for (int i = 0; i <= static_cast<int>(DType::iq4_xs); ++i) need(to_text(static_cast<DType>(i)));
  for (int i = 0; i <= static_cast<int>(QuantParams::Scheme::per_block); ++i)
    need(text("scheme ", i));
  for (const Layer& layer : layer_list()) {
    need(text(layer.name()));
    for (const Attribute& attribute : AttributeLister::of(layer)) {
      const std::string name = text(layer.name(), ".", attribute.name);
      need(name);
      if (attribute.borrows_words()) continue;
      for (const std::string& word : attribute.words) need(text(name, "=", word));
    }
  }
  EXPECT_TRUE(missing.empty()) << "No fixture has:\n" << missing << how_to_add;
}

// Files leave out attributes that have their defaults, so the defaults are part of the format.
TEST(Format, TheManualListsEveryAttributeWithItsDefault) {
  const std::string page(as_text(read_file(KVANT_SOURCE_FOLDER "/docs/file-format.md").span()));
  std::string missing;
  for (const Layer& layer : layer_list()) {
    std::string cell;
    for (const Attribute& attribute : AttributeLister::of(layer)) {
      cell += text(cell.empty() ? " " : ", ", "`", attribute.name, "` ", attribute.value);
      if (attribute.words.empty() || attribute.borrows_words()) continue;
      std::string others;
      for (const std::string& word : attribute.words) {
        if (word != attribute.value) others += text(others.empty() ? "" : ", ", word);
      }
      cell += text(" (or ", others, ")");
    }
    const std::string row = text("| `", layer.name(), "` |", cell, " |\n");
    if (page.find(row) == std::string::npos) missing += row;
  }
  EXPECT_TRUE(missing.empty())
      << "A layer may gain attributes and words, but a name or default must never change. If these "
         "rows only add to those in docs/file-format.md, put them there:\n"
      << missing;
}

TEST(Format, EveryCutAndEveryFlippedBitOfAModelIsRefused) {
  const Bytes file = read_file(fixture("stream.kvant"));
  for (std::size_t at = 0; at < file.size(); ++at) {
    ASSERT_THROW(load_model(file.slice(0, at)), Error) << at;
    for (int bit = 0; bit < 8; ++bit) {
      file.data()[at] ^= std::byte{1} << bit;
      ASSERT_THROW(load_model(file), Error) << at;
      ASSERT_THROW(parse_tensor_file(file), Error) << at;
      file.data()[at] ^= std::byte{1} << bit;
    }
  }
  EXPECT_NO_THROW(load_model(file));
}

}  // namespace
}  // namespace kvant::core::testing
