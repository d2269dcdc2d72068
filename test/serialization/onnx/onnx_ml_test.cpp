#include <cmath>

#include "layers/math/tree_ensemble.h"
#include "test/serialization/onnx/onnx_writer.h"

// The domain ai.onnx.ml.
namespace kvant::core::testing {
namespace {

using MlFloats = std::vector<float>;
using MlWords = OnnxWriter::Names;

// The outputs of one operator.
std::vector<QuantizedTensor> run_ml(const std::string& name, const Tensor& x,
                                    const OnnxWriter::Attributes& attributes,
                                    const MlWords& outputs = {"y"}) {
  OnnxWriter model;
  model.node("ai.onnx.ml." + name, {model.input("x", x.dtype(), x.shape().dims())}, attributes,
             outputs);
  for (const std::string& output : outputs) model.output(output);
  return run_graph(model.imported(), {x});
}

// Tree 7 asks whether x0 <= 1, where NaN counts as yes. Tree 9 asks whether x1 > 0, and lists its
// root last.
OnnxWriter::Attributes two_trees(const std::string& votes, const Ints& targets,
                                 const MlFloats& weights, OnnxWriter::Attributes more,
                                 const Ints& if_true = {1, 0, 0, 0, 0, 5}) {
  more.insert(more.end(),
              {{"nodes_treeids", Ints{7, 7, 7, 9, 9, 9}},
               {"nodes_nodeids", Ints{0, 1, 2, 4, 5, 0}},
               {"nodes_featureids", Ints{0, 0, 0, 0, 0, 1}},
               {"nodes_modes", MlWords{"BRANCH_LEQ", "LEAF", "LEAF", "LEAF", "LEAF", "BRANCH_GT"}},
               {"nodes_values", MlFloats{1, 0, 0, 0, 0, 0}},
               {"nodes_truenodeids", if_true},
               {"nodes_falsenodeids", Ints{2, 0, 0, 0, 0, 4}},
               {"nodes_missing_value_tracks_true", Ints{1, 0, 0, 0, 0, 0}},
               {votes + "_treeids", Ints{7, 7, 9, 9, 9}},
               {votes + "_nodeids", Ints{1, 2, 4, 5, 5}},
               {votes + "_ids", targets},
               {votes + "_weights", weights}});
  return more;
}

Tensor tree_rows() { return floats({3, 2}, {1, 0, 2, 3, not_a_number(), not_a_number()}); }

TEST(OnnxMl, TreesJoinTheirVotes) {
  const auto regress = [](const char* aggregate) {
    return doubles(run_ml("TreeEnsembleRegressor", tree_rows(),
                          two_trees("target", {0, 0, 0, 0, 1}, {1, 2, 4, 8, -16},
                                    {{"n_targets", 2},
                                     {"aggregate_function", aggregate},
                                     {"base_values", MlFloats{0, 100}}}))[0]);
  };
  EXPECT_EQ(regress("SUM"), (Doubles{5, 100, 10, 84, 5, 100}));
  EXPECT_EQ(regress("AVERAGE"), (Doubles{2.5, 100, 5, 92, 2.5, 100}));
  EXPECT_EQ(regress("MIN"), (Doubles{1, 100, 2, 84, 1, 100}));
  EXPECT_EQ(regress("MAX"), (Doubles{4, 100, 8, 84, 4, 100}));
}

TEST(OnnxMl, TreesThatScoreOneOfTwoClassesGiveBoth) {
  const auto classify = [](const MlFloats& weights, const char* transform) {
    return run_ml("TreeEnsembleClassifier", tree_rows(),
                  two_trees("class", Ints(5), weights,
                            {{"classlabels_int64s", Ints{4, 6}}, {"post_transform", transform}}),
                  {"label", "scores"});
  };
  const auto forest = classify({0.25F, 0.5F, 0.25F, 0.125F, 0.125F}, "NONE");
  EXPECT_EQ(doubles(forest[0]), (Doubles{4, 6, 4}));
  EXPECT_EQ(doubles(forest[1]), (Doubles{0.5, 0.5, 0.25, 0.75, 0.5, 0.5}));
  const auto boosted = classify({std::log(3.0F), -std::log(4.0F), 0, 0, 0}, "LOGISTIC");
  EXPECT_EQ(doubles(boosted[0]), (Doubles{6, 4, 6}));
  EXPECT_TRUE(close_to(boosted[1], {0.25, 0.75, 0.8, 0.2, 0.25, 0.75}, 1e-6));
}

TEST(OnnxMl, TreesTestMembership) {
  const auto outputs = run_ml("TreeEnsemble", floats({4, 1}, {3, 5, 4, -1}),
                              {{"n_targets", 1},
                               {"tree_roots", Ints{0}},
                               {"nodes_featureids", Ints{0, 0}},
                               {"nodes_modes", Tensor::of_ints(DType::uint8, {2}, {6, 1})},
                               {"nodes_splits", floats({2}, {4, 0})},
                               {"membership_values", floats({3}, {3, 5, not_a_number()})},
                               {"nodes_truenodeids", Ints{0, 1}},
                               {"nodes_trueleafs", Ints{1, 1}},
                               {"nodes_falsenodeids", Ints{1, 2}},
                               {"nodes_falseleafs", Ints{0, 1}},
                               {"leaf_targetids", Ints{0, 0, 0}},
                               {"leaf_weights", floats({3}, {10, 20, 30})}});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{10, 10, 30, 20}));
}

TEST(OnnxMl, BrokenTreesAreNamed) {
  const auto regress = [](const Tensor& x, const Ints& targets, const Ints& if_true) {
    return [=] {
      run_ml("TreeEnsembleRegressor", x, two_trees("target", targets, MlFloats(5), {}, if_true));
    };
  };
  EXPECT_TRUE(fails_with(regress(tree_rows(), Ints(5), {0, 0, 0, 0, 0, 5}), "a cycle"));
  EXPECT_TRUE(
      fails_with(regress(tree_rows(), Ints(5), {3, 0, 0, 0, 0, 5}), "tree 7 has no node 3"));
  EXPECT_TRUE(fails_with(regress(tree_rows(), Ints(5, 1), {1, 0, 0, 0, 0, 5}), "target 1"));
  EXPECT_TRUE(fails_with(regress(floats({1, 1}, {0}), Ints(5), {1, 0, 0, 0, 0, 5}), "feature 1"));

  // As a .kvant file could hold it.
  Graph graph;
  const ValueIds inputs = {graph.add_input("x", DType::float32, {1, 1}),
                           graph.add_constant(int32s({1, 4}, {0, 0, 0, 0})),
                           graph.add_constant(floats({1}, {0})),
                           graph.add_constant(int32_list({0}))};
  graph.add_output("y", graph.add_layer(TreeEnsemble{}, inputs, DType::float32));
  EXPECT_TRUE(fails_with([&] { run_graph(graph, {floats({1, 1}, {0})}); }, "no later node"));
}

TEST(OnnxMl, AClassifierGivesTensorsInPlaceOfStringsAndMaps) {
  OnnxWriter model;
  const OnnxWriter::Attributes::value_type labels = {"classlabels_strings", MlWords{"cat", "dog"}};
  const std::string x =
      model.node("ai.onnx.ml.Scaler", {model.input("x", DType::float32, {-1, 2})},
                 {{"offset", MlFloats{1, 0}}, {"scale", MlFloats{std::log(3.0F)}}});
  model.node("ai.onnx.ml.LinearClassifier", {x},
             {labels,
              {"coefficients", MlFloats{1, 0, 0, 1}},
              {"intercepts", MlFloats{0, 0}},
              {"post_transform", "SOFTMAX"}},
             {"label", "scores"});
  model.output(model.node("Identity", {"label"}));
  model.output(model.node("ai.onnx.ml.ZipMap", {"scores"}, {labels}));
  EXPECT_EQ(model.imported().metadata.at("class_labels"), "cat\ndog\n");
  const auto outputs = run_graph(model.imported(), {floats({2, 2}, {2, 0, 1, 2})});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{0, 1}));
  EXPECT_TRUE(close_to(outputs[1], {0.75, 0.25, 0.1, 0.9}, 1e-6));
  model.output(model.node("Cast", {"label"}, {{"to", 7}}));
  EXPECT_TRUE(fails_with([&] { model.imported(); }, "Cast with strings or maps"));
}

TEST(OnnxMl, FeaturesArePrepared) {
  const auto result = [](const char* name, const Tensor& x,
                         const OnnxWriter::Attributes& attributes) {
    return doubles(run_ml(name, x, attributes)[0]);
  };
  const Tensor rows = floats({2, 2}, {-1, 3, 0, 0});
  EXPECT_EQ(result("Normalizer", rows, {{"norm", "L1"}}), (Doubles{-0.25, 0.75, 0, 0}));
  EXPECT_EQ(result("Binarizer", rows, {}), (Doubles{0, 1, 0, 0}));
  EXPECT_EQ(result("LinearRegressor", int32_list({2, 3}), {{"coefficients", MlFloats{1, 10}}}),
            Doubles{32});
  EXPECT_EQ(
      result("Imputer", floats({1, 2}, {1, not_a_number()}),
             {{"imputed_value_floats", MlFloats{5, 6}}, {"replaced_value_float", not_a_number()}}),
      (Doubles{1, 6}));
  EXPECT_EQ(result("LabelEncoder", rows,
                   {{"keys_floats", MlFloats{3, 0}}, {"values_int64s", Ints{8, 9}}}),
            (Doubles{-1, 8, 9, 9}));
  EXPECT_EQ(result("OneHotEncoder", int32_list({4, 5}), {{"cats_int64s", Ints{2, 4}}}),
            (Doubles{0, 1, 0, 0}));
  EXPECT_TRUE(fails_with(
      [&] { result("OneHotEncoder", int32_list({5}), {{"cats_int64s", Ints{4}}, {"zeros", 0}}); },
      "index"));
}

TEST(OnnxFeatures, KeepFloat64UntilTheyAreScaledAndAreJoinedByWidth) {
  OnnxWriter model;
  const std::string steps =
      model.node("Cast", {model.input("x", DType::float32, {1, 2})}, {{"to", 11}});
  const std::string times = model.node("Add", {steps, model.float64_scalar(0x1p40)});
  const std::string scaled =
      model.node("ai.onnx.ml.Scaler", {times},
                 {{"offset", std::vector{0x1p40F}}, {"scale", std::vector{2.0F}}});
  model.output(
      model.node("ai.onnx.ml.FeatureVectorizer", {scaled, "x"}, {{"inputdimensions", Ints{3, 1}}}));
  EXPECT_EQ(doubles(run_graph(model.imported(), {floats({1, 2}, {1, 60})})[0]),
            (Doubles{2, 120, 0, 1}));
}

}  // namespace
}  // namespace kvant::core::testing
