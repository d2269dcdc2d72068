#include "test/serialization/format/recipes.h"

#include "graph/use_def.h"
#include "layers/control/if.h"
#include "layers/control/loop.h"
#include "layers/detection/detection.h"
#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/cumulative_sum.h"
#include "layers/math/reduce.h"
#include "layers/math/top_k.h"
#include "layers/math/tree_ensemble.h"
#include "layers/math/unary.h"
#include "layers/nn/attention.h"
#include "layers/nn/convolution.h"
#include "layers/nn/filtered_resize.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/recurrent.h"
#include "layers/nn/resize.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/fake_quantize.h"
#include "layers/quant/linear_quantization.h"
#include "layers/quant/round_float.h"
#include "layers/shape/block_shuffle.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/non_zero.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/scatter.h"
#include "layers/shape/sequence.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "layers/shape/update_cache.h"
#include "layers/shape/update_slice.h"
#include "runtime/model.h"
#include "test/support/values.h"

// Most graphs are saved as they are written here. Lowering would resolve their attributes, which a
// model with dynamic dimensions keeps unresolved in its file.
namespace kvant::core::testing {
namespace {

using Dynamic = GemmOptions::Dynamic;
using Padding = Window::Padding;

// Each enumerator up to `last`.
template <class Enum>
std::vector<Enum> up_to(Enum last) {
  std::vector<Enum> all;
  for (int i = 0; i <= static_cast<int>(last); ++i) all.push_back(static_cast<Enum>(i));
  return all;
}

// Builds a recipe of one run.
struct Kitchen : Recipe {
  explicit Kitchen(const char* recipe_name) : Recipe{recipe_name, {}, {{}}} {}

  ValueId input(const Tensor& tensor, const QuantParams& quant = {}) {
    runs[0].push_back(tensor);
    return graph.add_input(text("x", runs[0].size()), tensor.dtype(), tensor.shape().dims(), quant);
  }
  ValueId reals(const Shape& shape) { return input(random.tensor(DType::float32, shape)); }
  ValueId constant(const Tensor& tensor, const QuantParams& quant = {}) {
    return graph.add_constant({tensor, quant}, text("c", graph.values.size()));
  }
  ValueId weights(const Shape& shape) { return constant(random.tensor(DType::float32, shape)); }
  ValueId coded_weights(const Shape& shape) {
    return constant(random.tensor(DType::int8, shape), QuantParams::per_tensor(0.01F));
  }

  ValueId add(const Layer& layer, const ValueIds& inputs, DType dtype = DType::float32,
              const QuantParams& quant = {}) {
    return graph.add_layer(layer, inputs, dtype, quant);
  }
  ValueIds add_many(const Layer& layer, const ValueIds& inputs, const std::vector<DType>& dtypes) {
    ValueIds outputs(dtypes.size());
    for (std::size_t i = 0; i < dtypes.size(); ++i) outputs[i] = graph.add_value(dtypes[i]);
    graph.add_node(layer, inputs, outputs);
    return outputs;
  }

  void give(const ValueIds& values) {
    for (const ValueId id : values) graph.add_output(text("y", graph.outputs.size()), id);
  }
  void give(const Layer& layer, const ValueIds& inputs, DType dtype = DType::float32,
            const QuantParams& quant = {}) {
    give({add(layer, inputs, dtype, quant)});
  }
  // One output for many keeps the files small.
  void give_joined(const ValueIds& values) { give(Concat{}, values, graph[values[0]].dtype); }
  template <class Enum, class Make>
  void give_each(Enum last, const ValueIds& inputs, const Make& make,
                 DType dtype = DType::float32) {
    ValueIds results;
    for (const Enum choice : up_to(last)) results.push_back(add(make(choice), inputs, dtype));
    give_joined(results);
  }

  Random random{1};
};

Recipe arithmetic() {
  Kitchen k("arithmetic");
  const ValueId a = k.input(floats({4}, {-2.25F, 0, 0.75F, 3}));
  const ValueId b = k.input(floats({4}, {2, 0.5F, 0.75F, -1.25F}));
  k.give_each(UnaryOp::thresholded_relu, {a}, [](UnaryOp op) { return Unary{{op, 0.5F, 1.5F}}; });
  k.give_each(BinaryOp::truncated_remainder, {a, b}, [](BinaryOp op) { return Binary{op}; });
  k.give_each(
      Compare::Op::either, {a, b}, [](Compare::Op op) { return Compare{op}; }, DType::boolean);
  k.give_joined({k.add(Binary{BinaryOp::add, {0, 1.625F}}, {a, b}),
                 k.add(Select{}, {k.add(Cast{}, {a}, DType::boolean), a, b})});

  const ValueId x = k.reals({2, 2, 3});
  k.give_each(Reduce::Kind::product, {x},
              [](Reduce::Kind kind) { return Reduce{kind, {0, -1}, false}; });
  k.give(Reduce{.no_axes = Reduce::NoAxes::all}, {x});
  k.give(Reduce{.no_axes = Reduce::NoAxes::spatial}, {x});
  k.give_each(Normalization::Kind::l2, {x},
              [](Normalization::Kind kind) { return Normalization{kind, 1, 1, 0.25F}; });
  k.give_joined({k.add(Softmax{1, true, 0.5F, true}, {x}), k.add(Softmax{}, {x}),
                 k.add(CumulativeSum{2, true, true}, {x})});
  k.give(ArgExtreme{0, true, true, true}, {k.input(floats({3, 2}, {1, 5, 2, 4, 1, 6}))},
         DType::int64);
  k.give(k.add_many(TopK{2, 0, true}, {x}, {DType::float32, DType::int32}));
  const FakeRanges ranges{{-1, -0.5F}, {1, 1.5F}, 1, 3, true};
  k.give(FakeQuantize{ranges}, {x});
  k.give(k.add_many(FakeQuantizeGradients{ranges}, {x, x}, std::vector(3, DType::float32)));
  return k;
}

Recipe copies() {
  Kitchen k("moves");
  const ValueId x = k.reals({2, 3});
  const ValueId cube = k.reals({2, 1, 3});
  k.give_each(Pad::Mode::wrap, {x}, [](Pad::Mode mode) { return Pad{mode, {1}, {2}, {1}, 9}; });
  k.give(Pad{.before = {0, 1}, .after = {1, 0}, .crops = true}, {x});
  k.give_joined({k.add(Reshape{Reshape::Mode::sizes, {-1, 3}}, {cube}),
                 k.add(Reshape{Reshape::Mode::sizes_or_same, {0, -1}}, {cube}),
                 k.add(Reshape{Reshape::Mode::squeeze, {1}}, {cube}),
                 k.add(Reshape{Reshape::Mode::flatten, {1}}, {cube})});
  k.give(Transpose{{2, 0, 1}}, {k.add(Reshape{Reshape::Mode::unsqueeze, {0}}, {x})});
  k.give(Concat{1}, {k.add(Slice{{2}, {0}, {1}, {-1}}, {x}),
                     k.add(Slice{{1}, {2}, {1}, {}, Slice::Ends::offsets}, {x}),
                     k.add(Slice{{1}, {-1}, {1}, {}, Slice::Ends::sizes}, {x}),
                     k.add(Tile{{1, 2}}, {x}), k.add_many(Split{1, {1, -1}}, {x}, {{}, {}})[1]});
  k.give(Slice{.starts = {1, 0, 0, 1}, .ends = {2, 0, 0, 1}, .masks = {8, 8, 2, 4, 1}}, {cube});
  k.give(Slice{{1, 0}, {1, 2}, {}, {}, Slice::Ends::sizes, {}, {0}, {1}}, {x});
  k.give(Expand{{2, 1}}, {cube});
  k.give(UpdateSlice{}, {x, k.weights({1, 2}), k.input(int32_list({1, 5}))});

  const ValueId places = k.input(int32s({2, 1}, {1, 0}));
  k.give_joined({k.add(Gather{1, 1, false}, {x, places}), k.add(GatherElements{1}, {x, places})});
  k.give(GatherNd{1, false}, {x, places});
  const ValueId updates = k.weights({2, 3});
  k.give_each(Scatter::Reduction::min, {x, places, updates},
              [](Scatter::Reduction reduction) { return Scatter{.reduction = reduction}; });
  k.give(Scatter{.by_element = true, .axis = 1, .wraps = false}, {x, places, k.weights({2, 1})});

  const ValueId picture = k.input(k.random.tensor(DType::int8, {1, 2, 2, 2}));
  const ValueId deep = k.add(DepthShuffle{false, 2, true}, {picture}, DType::int8);
  k.give({deep, k.add(BatchShuffle{false, {2, 1}}, {picture}, DType::int8)});
  k.give(DepthShuffle{true, 2}, {deep}, DType::int8);

  const ValueId rank = k.add(ShapeOf{ShapeOf::Result::rank}, {cube}, DType::int32);
  const ValueId count = k.add(ShapeOf{ShapeOf::Result::count}, {cube}, DType::int32);
  k.give_joined({k.add(ShapeOf{ShapeOf::Result::sizes, 1, -1}, {cube}, DType::int32),
                 k.add(Range{}, {rank, count, k.constant(int32s({}, {2}))}, DType::int32)});
  return k;
}

Recipe windows() {
  Kitchen k("windows");
  const ValueId x = k.reals({1, 6, 2});
  const ValueId codes = k.coded_weights({2, 2, 2});
  const ValueId grouped = k.weights({2, 2, 1});
  const Window given{{2}, {2}, {2}, {1}, {2}};
  const Window same{.size = {2}, .padding = Padding::same};
  const Window lower{.size = {2}, .padding = Padding::same_lower};
  const Clamp clamp{-1, 1.5F};
  k.give(Concat{1},
         {k.add(Convolution{given, 2, {clamp}}, {x, grouped, k.weights({2})}),
          k.add(Convolution{same, 1, {{}, Dynamic::per_tensor}}, {x, codes}),
          k.add(Convolution{lower, 1, {{}, Dynamic::per_row}}, {x, codes}),
          k.add(TransposedConvolution{given, 2, {clamp}, {1}}, {x, grouped}),
          k.add(TransposedConvolution{same, 1, {{}, Dynamic::per_tensor}}, {x, codes}),
          k.add(TransposedConvolution{lower, 1, {{}, Dynamic::per_row}, {}, {5}}, {x, codes}),
          k.add(Pooling{Pooling::Kind::average, given, true, true, {-0.5F, 0.5F}}, {x}),
          k.add(Pooling{Pooling::Kind::max, same}, {x}),
          k.add(Pooling{Pooling::Kind::max, lower}, {x})});

  const ValueId square = k.reals({2, 2});
  const ValueId matrix = k.coded_weights({2, 2});
  k.give_joined({k.add(MatMul{true, true, {clamp}}, {square, k.weights({2, 2})}),
                 k.add(MatMul{.options = {{}, Dynamic::per_tensor}}, {square, matrix}),
                 k.add(MatMul{.options = {{}, Dynamic::per_row}}, {square, matrix})});

  const ValueId line = k.reals({3});
  k.give_each(Resize::Grid::half_pixel_for_nearest, {line}, [](Resize::Grid grid) {
    return Resize{.mode = Resize::Mode::linear, .grid = grid, .scales = {1.5F}};
  });
  k.give_each(Resize::Nearest::round_half_up, {line}, [](Resize::Nearest nearest) {
    return Resize{.nearest = nearest, .axes = {-1}, .sizes = {4}};
  });
  return k;
}

Recipe sequences() {
  using Cell = RecurrentCell;
  Kitchen k("sequences");
  const Cell unusual{Cell::Kind::lstm,
                     {UnaryOp::hard_sigmoid, 0.2F, 0.5F},
                     {UnaryOp::elu, 0.5F, 1.5F},
                     {UnaryOp::clamp, -0.25F, 0.75F},
                     2,
                     0.5F,
                     Cell::Coupling::forget_from_input};
  const Cell coupled{.coupling = Cell::Coupling::input_from_forget};
  const Cell gru{.kind = Cell::Kind::gru, .reset_after = false};
  const Cell rnn{.kind = Cell::Kind::rnn};
  const ValueId x = k.reals({2, 2, 1});
  const ValueId w = k.coded_weights({4, 1});
  const ValueId w3 = k.coded_weights({3, 1});
  const ValueId w1 = k.weights({1, 1});
  ValueIds all(Recurrent::input_count, no_value);
  all[Recurrent::sequence] = x;
  all[Recurrent::weights] = all[Recurrent::recurrent_weights] = w;
  all[Recurrent::bias] = k.weights({4});
  all[Recurrent::lengths] = k.input(int32_list({2, 1}));
  all[Recurrent::peepholes] = k.weights({3});
  all[Recurrent::projection] = w1;
  const std::vector two(2, DType::float32);
  const std::vector three(3, DType::float32);
  k.give_joined(
      {k.add_many(Recurrent{unusual, true, true, Dynamic::off, 0.125F}, all, three)[0],
       k.add_many(Recurrent{coupled, false, false, Dynamic::per_tensor}, {x, w, w}, three)[0],
       k.add_many(Recurrent{gru, false, false, Dynamic::per_row}, {x, w3, w3}, two)[0],
       k.add_many(Recurrent{rnn}, {x, w1, w1}, two)[0]});

  const ValueId products = k.reals({2, 2, 12});
  const ValueId state = k.reals({2, 12});
  const ValueId memory = k.reals({2, 3});
  k.give(Concat{1}, {k.add_many(RecurrentStep{unusual, 1, true}, {products, state, memory}, two)[0],
                     k.add_many(RecurrentStep{coupled}, {products, state, memory}, two)[1],
                     k.add(RecurrentStep{gru}, {products, state, k.weights({2, 4})}),
                     k.add(RecurrentStep{rnn}, {products, state})});
  return k;
}

Recipe detections() {
  Kitchen k("detections");
  const ValueId boxes =
      k.input(floats({1, 3, 4}, {0.5F, 0.5F, 1, 1, 0.75F, 0.5F, 1, 1, 3, 3, 1, 2}));
  const ValueId scores = k.input(floats({1, 3, 2}, {0.9F, 0.1F, 0.8F, 0.6F, 0.3F, 0.7F}));
  const ValueIds picks = k.add_many(
      NonMaxSuppression{4, true, true, true},
      {boxes, k.add(Transpose{{0, 2, 1}}, {scores}), no_value, k.constant(floats({}, {0.5F}))},
      {DType::int64, DType::int64});
  k.give(Slice{.starts = {0}, .axes = {0}}, {picks[0], no_value, picks[1]}, DType::int64);
  k.give(k.add_many(DetectionPostProcess{2, 2, 2, true, 1, 0.2F, 0.4F, {10, 10, 5, 5}},
                    {boxes, scores, k.add(Reshape{.dims = {3, 4}}, {boxes})},
                    std::vector(4, DType::float32)));
  const ValueIds found =
      k.add_many(NonZero{}, {k.input(bools({2, 2}, {0, 1, 1, 1}))}, {DType::int64, DType::int64});
  k.give(Transpose{},
         {k.add(Slice{.starts = {0}, .axes = {1}}, {found[0], no_value, found[1]}, DType::int64)},
         DType::int64);
  return k;
}

Recipe codes() {
  Kitchen k("codes");
  const ValueId x = k.reals({2, 3});
  ValueIds restored = {k.add(Convert{}, {k.add(Convert{}, {x}, DType::float16)})};
  for (const DType dtype : {DType::int8, DType::uint8, DType::int16, DType::uint16, DType::int32,
                            DType::int4, DType::uint4}) {
    restored.push_back(
        k.add(Convert{}, {k.add(Convert{}, {x}, dtype, QuantParams::per_tensor(0.3F, 3))}));
  }
  k.give_joined(restored);
  k.give(Convert{}, {x}, DType::int8, QuantParams::per_axis(0, {0.1F, 0.02F}, {1, -1}));
  k.give(Convert{}, {x}, DType::uint4,
         QuantParams::per_block(1, 2, {1, 0.5F, 0.25F, 2}, {8, 7, 6, 5}));

  const ValueId scales = k.input(floats({1, 3}, {0.1F, 0.2F, 0.03F}));
  const ValueId plain = k.add(QuantizeLinear{{0, 2}}, {x, scales}, DType::int8);
  k.give(DequantizeLinear{{0, 2}}, {plain, scales});
  k.give(Lookup{}, {plain, k.constant(k.random.tensor(DType::uint8, {256}))}, DType::uint8);
  k.give(Convert{}, {k.add(Reinterpret{}, {plain}, DType::int8, QuantParams::per_tensor(2, 1))});
  k.give(k.add_many(DynamicQuantize{}, {x}, {DType::uint8, DType::float32, DType::uint8}));
  return k;
}

// Lowered, as `kvant convert` writes it.
Recipe quantized_network() {
  Kitchen k("quantized_network");
  const ValueId x =
      k.input(k.random.tensor(DType::int8, {1, 4, 4, 2}), QuantParams::per_tensor(0.5F, -3));
  const ValueId filters = k.constant(k.random.tensor(DType::int8, {2, 3, 3, 2}),
                                     QuantParams::per_axis(0, {0.01F, 0.02F}, {}));
  const ValueId bias =
      k.constant(int32_list({100, -900}), QuantParams::per_axis(0, {0.005F, 0.01F}, {}));
  const QuantParams wide = QuantParams::per_tensor(2, -20);
  const ValueId features =
      k.add(Convolution{{.strides = {2, 2}, .padding = Padding::same}, 1, {{0, infinity}}},
            {x, filters, bias}, DType::int8, wide);
  k.graph.nodes.back().name = k.graph[features].name = "features";
  const ValueId nibbles =
      k.constant(k.random.tensor(DType::int4, {8, 2}),
                 QuantParams::per_block(0, 5, {1e-3F, 2e-3F, 3e-3F, 1e-3F}, {}));
  const ValueId logits =
      k.add(MatMul{}, {k.add(Reshape{.dims = {1, -1}}, {features}, DType::int8, wide), nibbles});
  k.give({features, k.add(Softmax{}, {logits}, DType::uint8, QuantParams::per_tensor(1.0F / 256))});
  k.graph = Model(k.graph).graph();
  return k;
}

// A state, branches, dynamic dimensions, aliases and metadata.
Recipe stream() {
  Kitchen k("stream");
  Graph& graph = k.graph;
  const ValueId x = graph.add_input("frames\xff", DType::float32, {dynamic_size, 2});
  graph.inputs[0].usual_dims = {3, 2};
  graph.inputs[0].aliases = {"serving:0"};
  const ValueId on = graph.add_input("on", DType::boolean, {});
  const ValueId total = graph.add_state(floats({1, 2}, {1, 2}), "total");
  graph.states[0].next = k.add(Binary{}, {total, k.add(Reduce{.axes = {0}}, {x})});
  k.give({add_if(
      graph, on, [&] { return k.add(Binary{}, {x, total}); },
      [&] { return k.add(Binary{BinaryOp::multiply}, {x, total}); })});
  graph.nodes.back().layer = If{"neither branch failed"};
  eliminate_dead_code(graph);
  graph.outputs[0].dims = {dynamic_size, 2};
  graph.metadata = {{"labels", "no\nyes\n"}, {"blob\n", std::string("\0\xff\\x00", 6)}};
  k.runs = {{k.random.tensor(DType::float32, {1, 2}), bools({}, {1})},
            {k.random.tensor(DType::float32, {1, 2}), bools({}, {0})},
            {k.random.tensor(DType::float32, {2, 2}), bools({}, {1})}};
  return k;
}

Recipe filters() {
  Kitchen k("filters");
  const ValueId x = k.reals({2, 5, 3});
  for (const Resize::Grid grid : up_to(Resize::Grid::half_pixel_for_nearest)) {
    k.give(FilteredResize{{.grid = grid, .axes = {1, 2}, .sizes = {2, 4}}}, {x});
  }
  for (const bool cubic : {false, true}) {
    k.give(FilteredResize{{.scales = {1.5F, 0.45F, 1}}, cubic, -0.5F, true, true}, {x});
  }
  return k;
}

Recipe forests() {
  Kitchen k("forests");
  constexpr int vote = TreeEnsemble::Node::vote;
  const ValueIds inputs = {
      k.reals({6, 2}),
      k.constant(int32s({4, 4}, {1, 3, 1, 2, 0, vote, 3, -1, 1, vote, -1, -1, 0, vote, -1, -1})),
      k.constant(floats({4}, {0, 1, -2, 4})), k.constant(int32_list({0, 3}))};
  k.give_each(TreeEnsemble::Aggregate::max, inputs, [](auto how) { return TreeEnsemble{2, how}; });
  const ValueId x = k.input(floats({5}, {-1e5F, 300, 1.3F, -0.01F, 1e-5F}));
  k.give_each(RoundFloat::Format::e2m1, {x}, [](auto format) { return RoundFloat{format}; });
  k.give(RoundFloat{RoundFloat::Format::e5m2, false}, {x});
  return k;
}

Recipe precise() {
  Kitchen k("precise");
  const ValueId a = k.add(Cast{}, {k.input(int32_list({16777217, 3, -49}))}, DType::float64);
  const ValueId b = k.add(Cast{}, {k.input(floats({3}, {-2.5F, 3, 0.5F}))}, DType::float64);
  const ValueId ratio = k.add(Binary{BinaryOp::divide}, {a, b});
  k.give(Unary{{UnaryOp::sin}}, {ratio}, DType::float64);
  for (const DType dtype : {DType::bfloat16, DType::uint32, DType::uint64})
    k.give(Cast{}, {a}, dtype);
  const Resize resize{.sizes = {44}, .exact_places = true};
  const ValueId line = k.reals({26});
  k.give_joined({k.add(resize, {line}), k.add(FilteredResize{resize}, {line})});
  return k;
}

// Doubles a list once for each round, and stacks the rounds' numbers.
Recipe loops() {
  Kitchen k("loops");
  Graph body;
  const ValueId round = body.add_input("round", DType::int64, {dynamic_size});
  body.add_output("go on", body.add_input("condition", DType::boolean, {dynamic_size}));
  const ValueId list = body.add_input("list", DType::float32, {dynamic_size});
  body.add_output("longer", body.add_layer(Concat{}, {list, list}, DType::float32));
  body.add_output("number", round);
  const ValueId rounds = k.input(Tensor::of_ints(DType::int64, {}, {2}));
  const ValueIds results =
      k.add_many(Loop{1}, {rounds, no_value, k.reals({3})}, {DType::float32, DType::int64});
  k.graph.nodes.back().bodies = {std::make_shared<const Graph>(body)};
  for (const ValueId result : results) k.give(Convert{}, {result}, k.graph[result].dtype);

  const ValueId sizes = k.constant(int32_list({2, 2}));
  const ValueId elements = k.add(SplitToSequence{1}, {k.reals({3, 4}), sizes});
  const ValueId layout =
      k.constant(Tensor::of_ints(DType::int64, {2, sequence_layout_width},
                                 {2, 3, 2, 1, 1, 1, 1, 1, 1, 2, 3, 2, 1, 1, 1, 1, 1, 1}));
  k.give(ConcatFromSequence{-1, true}, {elements, layout});
  return k;
}

// Two entries with one weight and one variable, named dimensions, and an entry that is refused.
Recipe entries() {
  Kitchen k("entries");
  const Tensor weights = floats({2}, {2, -3});
  for (const BinaryOp op : {BinaryOp::add, BinaryOp::multiply}) {
    EntryGraph& entry = k.entries.emplace_back();
    entry.name = op == BinaryOp::add ? "add" : "scale\xff";
    Graph& graph = entry.graph;
    const ValueId x = graph.add_input("x", DType::float32, {dynamic_size, 2});
    graph.inputs[0].dim_names = {"batch", ""};
    const ValueId total = graph.add_state(floats({2}, {1, 2}), "total");
    graph.states[0].variable = 7;
    const ValueId next = graph.states[0].next =
        graph.add_layer(Binary{op}, {total, graph.add_constant(weights, "w")}, DType::float32);
    graph.add_output("y", graph.add_layer(Binary{}, {x, next}, DType::float32));
  }
  k.entries.emplace_back().name = "train";
  k.entries.back().refusal.emplace(Fault::unsupported, "it needs:\n  the operator FlexSave");
  k.runs = {{floats({1, 2}, {10, 20})}, {floats({1, 2}, {30, 40})}};
  return k;
}

Recipe attention() {
  Kitchen k("attention");
  const ValueId queries = k.reals({1, 4, 2, 4});
  const ValueId keys = k.reals({1, 2, 5, 4});
  const ValueId fresh = k.reals({1, 2, 5, 1});
  const ValueId values = k.add(UpdateCache{-1}, {keys, fresh, k.input(int32_list({2}))});
  k.give(Attention{}, {queries, keys, values});
  k.give(Attention{0.5F, true, 2, true, 3},
         {queries, keys, values, k.reals({2, 5}), k.input(int32_list({4})),
          k.input(int32_list({1, 4}))});
  k.give(RotaryEmbedding{}, {queries, k.weights({2, 1}), k.weights({2, 1})});
  k.give(RotaryEmbedding{true, true}, {queries, k.weights({4}), k.weights({4})});
  return k;
}

Recipe tiles() {
  Kitchen k("tiles");
  const ValueId x = k.reals({1, 7, 9, 3});
  for (const std::int64_t side : {3, 5}) {
    k.give(Convolution{.window = {.padding = Padding::same}, .winograd = true},
           {x, k.weights({2, side, side, 3}), k.weights({2})});
  }
  return k;
}

}  // namespace

// Only ever add to this list.
std::vector<Recipe> recipes() {
  return {arithmetic(),        copies(),    windows(), sequences(), detections(), codes(),
          quantized_network(), stream(),    filters(), precise(),   forests(),    loops(),
          entries(),           attention(), signals(), vision(),    language(),   tiles()};
}

}  // namespace kvant::core::testing
