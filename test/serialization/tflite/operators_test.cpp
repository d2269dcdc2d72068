#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <cmath>

#include "layers/nn/convolution.h"
#include "serialization/tflite/tflite_importer.h"
#include "test/serialization/tflite/tflite_writer.h"

namespace kvant::core::testing {
namespace {

using namespace tflite;

const TensorSpec int32_spec{DType::int32};
const TensorSpec handle_spec{.foreign_type = ElementType::RESOURCE};

Doubles first_output(Runner& runner, const std::vector<Tensor>& inputs) {
  return doubles(runner.run_on(inputs)[0]);
}

TEST(TfliteOperators, AddAnIntegerBiasWhateverItsScale) {
  TfliteWriter writer;
  const int x = writer.input({DType::int8, {1, 1, 2, 1}, {0.5F}, {1}});
  const int weights = writer.constant({Tensor::of_ints(DType::int4, {1, 1, 2, 2}, {1, -2, 3, 4}),
                                       QuantParams::per_axis(3, {1, 2})});
  const int bias = writer.tensor({DType::int32, {2}, {7, 7}, {0, 0}, 3},
                                 writer.buffer(int32_list({-4, 3}).bytes()));
  const int y =
      writer.apply(Builtin::DEPTHWISE_CONV_2D, {x, weights, bias}, {DType::int8, {}, {0.5F}, {0}},
                   CreateDepthwiseOptions(writer.builder, Padding::VALID, 1, 1, Activation::RELU6));
  Runner runner = tflite_runner(writer.finish({y}));
  // The sums are 2 + 3 * 3 - 4 and -2 * 2 + 4 * 3 + 3, in steps of 0.5 and 1.
  EXPECT_EQ(first_output(runner, {Tensor::of_ints(DType::int8, {1, 1, 2, 1}, {3, 4})}),
            (Doubles{3.5, 6}));
}

TEST(TfliteOperators, FakeQuantize) {
  TfliteWriter writer;
  const int y = writer.apply(Builtin::FAKE_QUANT, {writer.input({.shape = {3}})}, {},
                             CreateFakeQuantOptions(writer.builder, -3, 3, 3, true));
  Runner runner = tflite_runner(writer.finish({y}));
  EXPECT_EQ(first_output(runner, {floats({3}, {-9, 0.4F, 1.5F})}), (Doubles{-3, 0, 2}));
}

TEST(TfliteOperators, RunDynamicRangeAndFloat16Weights) {
  TfliteWriter writer;
  const int x = writer.input({.shape = {1, 1, 2}});
  // An early file: these are the signed weights 1 and -1.
  const int weights = writer.constant(
      {Tensor::of_ints(DType::uint8, {1, 2}, {1, 255}), QuantParams::per_tensor(2)});
  const Tensor half(DType::float16, {1});
  *half.data<std::uint16_t>() = narrow_to_half(0.5F);
  const int bias = writer.apply(Builtin::DEQUANTIZE, {writer.constant(half)});
  Runner runner =
      tflite_runner(writer.finish({writer.apply(Builtin::FULLY_CONNECTED, {x, weights, bias})}));
  EXPECT_EQ(runner.run_on({floats({1, 1, 2}, {255, 5.25F})})[0].codes(), floats({1, 1}, {500.5F}));
}

TEST(TfliteOperators, ReadHybridUint8WeightsAsSigned) {
  const Tensor codes = Tensor::of_ints(DType::uint8, {2, 1}, {1, 255});
  TfliteWriter writer;
  const int rows = writer.input({DType::int32, {2}});
  const int by_row = writer.constant({codes, QuantParams::per_axis(0, {2, 3})});
  TfliteWriter::Tensors results;
  for (const int table : {writer.constant({codes, QuantParams::per_tensor(2)}),
                          writer.input({DType::uint8, {2, 1}, {2}, {0}}), by_row}) {
    results.push_back(writer.apply(Builtin::EMBEDDING_LOOKUP, {rows, table}));
  }
  results.push_back(
      writer.apply(Builtin::FULLY_CONNECTED, {writer.input({.shape = {1, 1}}), by_row}));
  Runner runner = tflite_runner(writer.finish(results));
  const auto outputs = runner.run_on({int32_list({1, 0}), codes, floats({1, 1}, {255})});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{-2, 2}));
  EXPECT_EQ(doubles(outputs[1]), (Doubles{-2, 2}));
  EXPECT_EQ(doubles(outputs[2]), (Doubles{-3, 2}));
  EXPECT_EQ(doubles(outputs[3]), (Doubles{510, -765}));
}

TEST(TfliteOperators, GiveTheRawSumsAsABatchMatMulsInt32Output) {
  TfliteWriter writer;
  const int a = writer.input({DType::int8, {1, 2}, {0.1F}, {0}});
  const int b = writer.input({DType::int8, {2, 1}, {0.2F}, {0}});
  Runner runner = tflite_runner(writer.finish(
      {writer.apply(Builtin::BATCH_MATMUL, {a, b}, {DType::int32, {}, {0.5F}, {0}})}));
  const Tensor codes = Tensor::of_ints(DType::int8, {1, 2}, {10, 100});
  EXPECT_EQ(runner.run_on({codes, codes.reshaped({2, 1})})[0].codes(), int32s({1, 1}, {10100}));
}

TEST(TfliteOperators, TakeNoZeroPointsFromBlocksThatNameNone) {
  TfliteWriter writer;
  writer.constant(int32_list({1, 1}));  // tensor 0, which an unset field seems to name
  const int scales = writer.constant(floats({1, 2}, {2, 3}));
  const int table =
      writer.tensor({.dtype = DType::int4,
                     .shape = {1, 4},
                     .blocks = CreateBlockwise(writer.builder, scales, 0, 2)},
                    writer.buffer(Tensor::of_ints(DType::int4, {4}, {1, 2, 3, 4}).bytes()));
  Runner runner = tflite_runner(writer.finish(
      {writer.apply(Builtin::EMBEDDING_LOOKUP, {writer.input({DType::int32, {1}}), table})}));
  EXPECT_EQ(first_output(runner, {int32_list({0})}), (Doubles{2, 4, 9, 12}));
}

TEST(TfliteOperators, Take2BitCodesInBlocksOfAnyShape) {
  const auto table = [](const std::vector<int>& block, const Tensor& block_scales) {
    TfliteWriter writer;
    const int scales = writer.constant(block_scales);
    const auto blocks = tflite::CreateBlockwiseDirect(writer.builder, scales, -1, 0, &block);
    // The rows are 1 -2 -1, 1 1 0 and -1 -2 1.
    const int codes = writer.tensor(
        {.shape = {3, 3}, .foreign_type = ElementType::INT2, .blocks = blocks},
        writer.buffer(Tensor::of_ints(DType::uint8, {3}, {0x79, 0xb1, 0x01}).bytes()));
    Runner runner = tflite_runner(writer.finish(
        {writer.apply(Builtin::EMBEDDING_LOOKUP, {writer.input({DType::int32, {3}}), codes})}));
    return first_output(runner, {int32_list({0, 1, 2})});
  };
  EXPECT_EQ(table({1, 2}, floats({3, 2}, {1, 2, 3, 4, 5, 6})),
            (Doubles{1, -2, -2, 3, 3, 0, -5, -10, 6}));
  EXPECT_EQ(table({2, 1}, floats({2, 3}, {1, 2, 3, 4, 5, 6})),
            (Doubles{1, -4, -3, 1, 2, 0, -4, -10, 6}));
  EXPECT_EQ(table({2, 2}, floats({2, 2}, {1, 2, 3, 4})), (Doubles{1, -2, -2, 1, 1, 0, -3, -6, 4}));
  EXPECT_TRUE(fails_with([&] { table({0, 2}, floats({1}, {1})); }, "its blocks are [0, 2]"));
  EXPECT_TRUE(fails_with([&] { table({2, 2}, floats({1}, {1})); }, "it has 1 scales"));
}

TEST(TfliteOperators, ComputeInFloat64AndUint32) {
  TfliteWriter writer;
  const int x = writer.apply(Builtin::CAST, {writer.input({DType::int32, {1}})},
                             {.foreign_type = ElementType::FLOAT64});
  const int twice = writer.apply(Builtin::ADD, {x, x}, {.foreign_type = ElementType::FLOAT64},
                                 tflite::CreateAddOptions(writer.builder));
  Runner runner = tflite_runner(
      writer.finish({writer.apply(Builtin::CAST, {twice}, {.foreign_type = ElementType::UINT32})}));
  EXPECT_TRUE(identical(runner.run_on({int32_list({INT32_MAX})})[0],
                        Tensor::of_ints(DType::uint32, {1}, {UINT32_MAX - 1})));
}

TEST(TfliteOperators, TakeAScaleOfZeroForNone) {
  TfliteWriter writer;
  const int x = writer.input({DType::uint8, {3}, {0}, {0}});
  Runner runner = tflite_runner(writer.finish(
      {writer.apply(Builtin::ARG_MAX, {x, writer.constant(int32s({}, {0}))}, int32_spec)}));
  EXPECT_EQ(first_output(runner, {Tensor::of_ints(DType::uint8, {3}, {4, 9, 2})}), Doubles{1});
}

// Output 22 lies exactly on input 13, but LiteRT's kernels and TensorFlow's compute 12.999999.
TEST(TfliteOperators, FindNearestPlacesInFloat32) {
  TfliteWriter writer;
  const int x = writer.input({DType::int32, {1, 1, 26, 1}});
  Runner runner = tflite_runner(writer.finish({writer.apply(
      Builtin::RESIZE_NEAREST_NEIGHBOR, {x, writer.constant(int32_list({1, 44}))}, int32_spec)}));
  EXPECT_EQ(first_output(runner, {counting({1, 1, 26, 1})})[22], 12);
}

TEST(TfliteOperators, ComputeShapesFromADynamicInput) {
  TfliteWriter writer;
  const int x = writer.input({.dtype = DType::int32, .shape = {1, 1}, .shape_signature = {-1, -1}});
  const int one = writer.constant(int32_list({1}));
  const int width = writer.apply(
      Builtin::STRIDED_SLICE, {writer.apply(Builtin::SHAPE, {x}, int32_spec), one, one, one},
      int32_spec, CreateStridedSliceOptions(writer.builder, 0, 0, 0, 0, 1));
  const int shape =
      writer.apply(Builtin::PACK, {width, writer.constant(int32s({}, {-1}))}, {DType::int32, {2}});
  Runner runner =
      tflite_runner(writer.finish({writer.apply(Builtin::RESHAPE, {x, shape}, int32_spec)}));
  EXPECT_EQ(runner.run_on({counting({2, 3})})[0].codes(), counting({3, 2}));
  EXPECT_EQ(runner.run_on({counting({1, 4})})[0].codes(), counting({4, 1}));
}

TEST(TfliteOperators, FoldBatchShufflesIntoADilatedConvolution) {
  Random random(1);
  const Tensor x = random.tensor(DType::float32, {2, 6, 6, 2});
  const Tensor weights = random.tensor(DType::float32, {3, 3, 3, 2});
  TfliteWriter writer;
  const int block = writer.constant(int32_list({2, 3}));
  int y =
      writer.apply(Builtin::SPACE_TO_BATCH_ND, {writer.input({.shape = x.shape().dims()}), block,
                                                writer.constant(int32s({2, 2}, {2, 2, 3, 3}))});
  y = writer.apply(Builtin::CONV_2D, {y, writer.constant(weights)}, {},
                   CreateConvOptions(writer.builder, Padding::VALID, 1, 1));
  y = writer.apply(Builtin::BATCH_TO_SPACE_ND,
                   {y, block, writer.constant(int32s({2, 2}, {0, 0, 0, 0}))});
  const Graph graph = import_tflite(writer.finish({y}))[0].graph;
  EXPECT_EQ(Model(graph).graph().nodes.size(), 1U);
  const Convolution dilated{{.dilations = {2, 3}, .padding = Window::Padding::same}};
  EXPECT_TRUE(identical(run_graph(graph, {x})[0], compute(dilated, {x, weights})));
}

TEST(TfliteOperators, UpdateAVariableInPlace) {
  TfliteWriter writer;
  const int cache = writer.apply(Builtin::VAR_HANDLE, {}, handle_spec,
                                 CreateVarHandleOptionsDirect(writer.builder, "", "cache"));
  const TensorSpec list{.shape = {3}};
  const int updated =
      writer.apply(Builtin::DYNAMIC_UPDATE_SLICE,
                   {writer.apply(Builtin::READ_VARIABLE, {cache}, list),
                    writer.input({.shape = {1}}), writer.input({DType::int32, {1}})},
                   list);
  writer.add(Builtin::ASSIGN_VARIABLE, {cache, updated}, {});
  Runner runner = tflite_runner(writer.finish({writer.apply(Builtin::NEG, {updated}, list)}));
  const Program& program = runner.program();
  const State& state = program.graph().states.at(0);
  EXPECT_EQ(program.data(state.next), program.data(state.current));
  runner.run_on({floats({1}, {4}), int32_list({2})});
  EXPECT_EQ(doubles(runner.run_on({floats({1}, {5}), int32_list({0})})[0]), (Doubles{-5, 0, -4}));
}

TEST(TfliteOperators, KeepVariablesThroughBranches) {
  TfliteWriter writer;
  const auto total = [&] {
    return writer.apply(Builtin::VAR_HANDLE, {}, handle_spec,
                        CreateVarHandleOptionsDirect(writer.builder, "", "total"));
  };
  const TensorSpec scalar;
  writer.add(Builtin::CALL_ONCE, {}, {}, CreateCallOnceOptions(writer.builder, 1));
  const int adds = writer.input({DType::boolean});
  const int y = writer.apply(Builtin::IF, {adds, writer.input(scalar), total()}, scalar,
                             CreateIfOptions(writer.builder, 2, 3));
  writer.end_subgraph({writer.apply(Builtin::READ_VARIABLE, {total()}), y});

  writer.add(Builtin::ASSIGN_VARIABLE,
             {total(), writer.apply(Builtin::NEG, {writer.constant(floats({}, {100}))})}, {});
  writer.end_subgraph({});

  const int x = writer.input(scalar);
  const int handle = writer.input(handle_spec);
  const int sum = writer.apply(Builtin::ADD, {x, writer.apply(Builtin::READ_VARIABLE, {handle})});
  writer.add(Builtin::ASSIGN_VARIABLE, {handle, sum}, {});
  writer.end_subgraph({x});

  const int negated = writer.apply(Builtin::NEG, {writer.input(scalar)});
  writer.input(handle_spec);
  writer.end_subgraph({negated});

  Runner runner = tflite_runner(writer.finish());
  const auto run = [&](std::int64_t condition) {
    const auto outputs = runner.run_on({bools({}, {condition}), floats({}, {3})});
    return Doubles{doubles(outputs[0])[0], doubles(outputs[1])[0]};
  };
  EXPECT_EQ(run(1), (Doubles{-97, 3}));
  EXPECT_EQ(run(0), (Doubles{-97, -3}));
  EXPECT_EQ(run(1), (Doubles{-94, 3}));
  runner.reset();
  EXPECT_EQ(run(0), (Doubles{-100, -3}));
}

// Squares x while a counter, which starts as a constant or as an input, is below the limit.
Bytes squaring_loop(bool counter_is_input, std::int64_t limit) {
  TfliteWriter writer;
  const int x = writer.input({});
  const int start = counter_is_input ? writer.input(int32_spec) : writer.constant(int32s({}, {0}));
  const int y = writer.tensor();
  writer.add(Builtin::WHILE, {x, start}, {y, writer.tensor(int32_spec)},
             CreateWhileOptions(writer.builder, 1, 2));
  writer.end_subgraph({y});
  writer.input({});
  writer.end_subgraph(
      {writer.apply(Builtin::LESS, {writer.input(int32_spec), writer.constant(int32s({}, {limit}))},
                    {DType::boolean})});
  writer.end_subgraph(
      {writer.apply(Builtin::SQUARE, {writer.input({})}),
       writer.apply(Builtin::ADD, {writer.input(int32_spec), writer.constant(int32s({}, {1}))},
                    int32_spec)});
  return writer.finish();
}

TEST(TfliteOperators, UnrollLoopsOfKnownLength) {
  Runner runner = tflite_runner(squaring_loop(false, 3));
  EXPECT_EQ(first_output(runner, {floats({}, {2})}), Doubles{256});
  EXPECT_TRUE(
      fails_with([] { import_tflite(squaring_loop(false, INT32_MAX)); }, "over 20000 rounds"));
}

TEST(TfliteOperators, RunLoopsThatTheInputEnds) {
  Runner runner = tflite_runner(squaring_loop(true, 3));
  for (const auto& [start, expected] : {std::pair{0, 256.0}, {5, 2.0}, {2, 4.0}}) {
    EXPECT_EQ(first_output(runner, {floats({}, {2}), int32s({}, {start})}), Doubles{expected});
  }
}

TEST(TfliteOperators, OrderAnLstmsGatesAndCarryItsState) {
  // Input, forget, candidate and output.
  const float weights[] = {0.5F, -0.25F, 1, 2};
  const float recurrent[] = {-1, 0.75F, 0.5F, 0.125F};
  const float biases[] = {0.25F, 1, -0.5F, 0};
  TfliteWriter writer;
  TfliteWriter::Tensors inputs(24, -1);
  inputs[0] = writer.input({.shape = {1, 1, 1}});
  for (int gate = 0; gate < 4; ++gate) {
    inputs[1 + gate] = writer.constant(floats({1, 1}, {weights[gate]}));
    inputs[5 + gate] = writer.constant(floats({1, 1}, {recurrent[gate]}));
    inputs[12 + gate] = writer.constant(floats({1}, {biases[gate]}));
  }
  for (const int state : {18, 19})
    inputs[state] = writer.tensor({.shape = {1, 1}, .is_variable = true});
  Runner runner = tflite_runner(
      writer.finish({writer.apply(Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, {},
                                  CreateSequenceLstmOptions(writer.builder, Activation::TANH))}));
  double state = 0;
  double memory = 0;
  for (const float x : {1.0F, -2.0F, 0.5F}) {
    const auto sum = [&](int gate) {
      return weights[gate] * x + recurrent[gate] * state + biases[gate];
    };
    const auto opening = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
    memory = opening(1) * memory + opening(0) * std::tanh(sum(2));
    state = opening(3) * std::tanh(memory);
    EXPECT_NEAR(first_output(runner, {floats({1, 1, 1}, {x})})[0], state, 1e-6);
  }
}

TEST(TfliteOperators, RefuseLstmWeightsThatAreNoMatrices) {
  const auto import_with = [](const Shape& shape) {
    TfliteWriter writer;
    const TensorSpec state{DType::int8, {1, 1}, {0.5F}, {0}, 0, "", {}, true};
    TfliteWriter::Tensors inputs(24, -1);
    inputs[0] = writer.input({DType::int8, {1, 1, 1}, {1}, {0}});
    std::fill_n(inputs.begin() + 1, 8,
                writer.constant({Tensor(DType::int8, shape), QuantParams::per_tensor(1)}));
    std::fill_n(inputs.begin() + 12, 4, writer.constant(int32_list({0})));
    inputs[18] = writer.tensor(state);
    inputs[19] = writer.tensor(state);
    const int y = writer.tensor({DType::int8, {}, {1}, {0}});
    writer.add(Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, {y}, {}, TfliteWriter::Tensors(5, y));
    import_tflite(writer.finish({y}));
  };
  EXPECT_TRUE(fails_with([&] { import_with({1000}); }, "expected a matrix"));
  EXPECT_TRUE(fails_with([&] { import_with({500'000'000, 0}); }, "are empty"));
}

TEST(TfliteOperators, FindPlacesAndDistinctValues) {
  TfliteWriter writer;
  const int x = writer.input({DType::int32, {4}});
  const TfliteWriter::Tensors unique = {writer.tensor(int32_spec), writer.tensor(int32_spec)};
  writer.add(Builtin::UNIQUE, {x}, unique);
  const int places = writer.apply(Builtin::WHERE, {x}, {DType::int64});
  Runner runner = tflite_runner(writer.finish({unique[0], unique[1], places}));
  const auto outputs = runner.run_on({int32_list({7, 0, 7, 3})});
  EXPECT_TRUE(identical(outputs[0], int32_list({7, 0, 3})));
  EXPECT_TRUE(identical(outputs[1], int32_list({0, 1, 0, 2})));
  EXPECT_TRUE(identical(outputs[2], Tensor::of_ints(DType::int64, {3, 1}, {0, 2, 3})));
}

TEST(TfliteOperators, MultiplyByWeightsOfDynamicDepth) {
  TfliteWriter writer;
  const int x = writer.input({.shape = {1, 2, 1}, .shape_signature = {1, 2, -1}});
  const int weights = writer.input({.shape = {1, 1}, .shape_signature = {1, -1}});
  Runner runner =
      tflite_runner(writer.finish({writer.apply(Builtin::FULLY_CONNECTED, {x, weights})}));
  EXPECT_EQ(first_output(runner, {floats({1, 2, 2}, {1, 2, 3, 4}), floats({1, 2}, {1, 10})}),
            (Doubles{21, 43}));
}

TEST(TfliteOperators, RefuseNegativeIndexes) {
  for (const Builtin code :
       {Builtin::GATHER, Builtin::GATHER_ND, Builtin::EMBEDDING_LOOKUP, Builtin::SCATTER_ND}) {
    TfliteWriter writer;
    const int indexes = writer.input({DType::int32, {1, 1}});
    TfliteWriter::Tensors inputs = {writer.constant(floats({1}, {5})), indexes};
    if (code == Builtin::EMBEDDING_LOOKUP || code == Builtin::SCATTER_ND) {
      std::swap(inputs[0], inputs[1]);
    }
    if (code == Builtin::SCATTER_ND) inputs.push_back(writer.constant(int32_list({1})));
    Runner runner = tflite_runner(writer.finish({writer.apply(code, inputs)}));
    EXPECT_EQ(first_output(runner, {int32s({1, 1}, {0})})[0], 5);
    EXPECT_TRUE(fails_with([&] { runner.run_on({int32s({1, 1}, {-1})}); }, "the index -1"));
  }
}

TEST(TfliteOperators, WriteAndReadAnIntegerLstmsStateWithTheirOwnScales) {
  TfliteWriter writer;
  const TensorSpec written{DType::int8, {}, {0x1p-7F}, {-10}};
  TfliteWriter::Tensors inputs(24, -1);
  inputs[0] = writer.input({DType::int8, {1, 1, 1}, {1}, {0}});
  const int one =
      writer.constant({Tensor::of_ints(DType::int8, {1, 1}, {1}), QuantParams::per_tensor(1)});
  std::fill_n(inputs.begin() + 1, 8, one);
  std::fill_n(inputs.begin() + 12, 4, writer.constant(int32_list({0})));
  inputs[18] = writer.tensor({DType::int8, {1, 1}, {0x1p-6F}, {20}, 0, "", {}, true});
  inputs[19] = writer.tensor({DType::int16, {1, 1}, {0x1p-12F}, {0}, 0, "", {}, true});
  const int y = writer.tensor({DType::int8, {}, {1}, {0}});
  writer.add(Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, {y},
             CreateSequenceLstmOptions(writer.builder, Activation::TANH),
             TfliteWriter::Tensors(5, writer.tensor(written)));
  Runner runner = tflite_runner(writer.finish({y}));
  double code = 20;
  double memory = 0;
  for (int step = 0; step < 3; ++step) {
    const double sum = 1 + (code - 20) / 64;
    const double opening = 1 / (1 + std::exp(-sum));
    memory = opening * (memory + std::tanh(sum));
    code = std::round(opening * std::tanh(memory) * 128) - 10;
    EXPECT_EQ(first_output(runner, {Tensor::of_ints(DType::int8, {1, 1, 1}, {1})})[0], code);
  }
}

TEST(TfliteOperators, TakeTheMagnitudeOfASpectrum) {
  TfliteWriter writer;
  const TensorSpec complex{.foreign_type = ElementType::COMPLEX64};
  const int spectrum =
      writer.apply(Builtin::RFFT2D,
                   {writer.input({.shape = {1, 3}}), writer.constant(int32_list({1, 4}))}, complex);
  const int flat = writer.apply(Builtin::SQUEEZE, {spectrum}, complex);
  const auto outputs = tflite_runner(writer.finish({writer.apply(Builtin::COMPLEX_ABS, {flat}),
                                                    writer.apply(Builtin::IMAG, {flat})}))
                           .run_on({floats({1, 3}, {5, 4, 2})});
  EXPECT_TRUE(close_to(outputs[0], {11, 5, 3}, 2e-6));
  EXPECT_TRUE(close_to(outputs[1], {0, -4, 0}, 2e-6));
}

Bytes detector_model(const std::vector<std::uint8_t>& options) {
  TfliteWriter writer;
  const TfliteWriter::Tensors outputs = {writer.tensor(), writer.tensor(), writer.tensor(),
                                         writer.tensor()};
  writer.add_custom(
      "TFLite_Detection_PostProcess",
      {writer.constant(floats({1, 1, 4}, {4, 4, 0, 0})), writer.input({.shape = {1, 1, 2}}),
       writer.constant(floats({1, 4}, {0, 0, 2, 2}))},
      outputs, options);
  return writer.finish(outputs);
}

TEST(TfliteOperators, ReadADetectorsOptionsAndRefuseDamagedOnes) {
  flexbuffers::Builder map;
  map.Map([&] {
    map.Int("max_detections", 2);
    map.UInt("num_classes", 1);
    map.Bool("use_regular_nms", true);
    map.Double("nms_score_threshold", 0.3);
    for (const char* key : {"nms_iou_threshold", "y_scale", "h_scale", "w_scale"})
      map.Float(key, 1);
    map.Int("x_scale", -2);
  });
  map.Finish();
  std::vector<std::uint8_t> options = map.GetBuffer();
  Runner runner = tflite_runner(detector_model(options));
  EXPECT_EQ(first_output(runner, {floats({1, 1, 2}, {0, 0.31F})}),
            (Doubles{7, -5, 9, -3, 0, 0, 0, 0}));
  EXPECT_EQ(first_output(runner, {floats({1, 1, 2}, {1, 0.29F})}), Doubles(8, 0));
  while (!options.empty()) {
    options.pop_back();
    ASSERT_TRUE(fails_with([&] { import_tflite(detector_model(options)); }, "its option"));
  }
}

TEST(TfliteOperators, RefuseMissingOperandsEachWithAMessage) {
  const std::vector<TfliteOperator> listed = tflite_operators();
  std::size_t tried = 0;
  for (const Builtin code : EnumValuesBuiltin()) {
    if (std::none_of(listed.begin(), listed.end(), [&](const TfliteOperator& entry) {
          return entry.name == EnumNameBuiltin(code);
        })) {
      continue;
    }
    TfliteWriter writer;
    const Bytes file = writer.finish({writer.apply(code, {})});
    EXPECT_THROW(tflite_runner(file), Error) << EnumNameBuiltin(code);
    ++tried;
  }
  EXPECT_EQ(tried + 2, listed.size());  // two are custom
}

}  // namespace
}  // namespace kvant::core::testing
