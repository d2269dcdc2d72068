#include <algorithm>

#include "layers/shape/shape_of.h"
#include "serialization/onnx/operators.h"

// Exporters turn integers into float64 to divide or round them, and float32 would change those
// above 2^24. So the operators here keep double precision. All others read float32.
namespace kvant::core::onnx {
namespace {

using Op = Float64::Op;

ValueId float64_step(Translation& node, Op op, const ValueIds& inputs) {
  return node.with_rank(
      node.add(Float64{op}, inputs, op >= Op::equal ? DType::boolean : DType::int64),
      node.broadcast_rank(inputs));
}

ValueId keys_at(Translation& node, std::size_t index) {
  const ValueId value = node.input(index);
  const ValueId keys = node.precision(index).keys;
  return keys != no_value ? keys : float64_step(node, Op::widen, {value});
}

void give_keys(Translation& node, ValueId keys, std::size_t index = 0) {
  node.give(narrowed(node, keys, DType::float32), index);
  node.set_precision(index, {FloatType::float64, keys});
}

template <Op op>
void float64_of_one(Translation& node) {
  give_keys(node, float64_step(node, op, {keys_at(node, 0)}));
}

template <Op op>
void float64_of_two(Translation& node) {
  give_keys(node, float64_step(node, op, {keys_at(node, 0), keys_at(node, 1)}));
}

template <Op op>
void float64_of_all(Translation& node) {
  ValueId total = keys_at(node, 0);
  for (std::size_t i = 1; i < node.input_count(); ++i) {
    total = float64_step(node, op, {total, keys_at(node, i)});
  }
  give_keys(node, total);
}

template <Op op, std::size_t first = 0>
void float64_comparison(Translation& node) {
  node.give(float64_step(node, op, {keys_at(node, first), keys_at(node, 1 - first)}));
}

void float64_pow(Translation& node) {
  const ValueId keys = float64_step(node, Op::power, {keys_at(node, 0), keys_at(node, 1)});
  if (node.precision(0).type == FloatType::float64) return give_keys(node, keys);
  node.give(narrowed(node, keys, node[node.input(0)].dtype));
}

void float64_mod(Translation& node) {
  if (node.flag("fmod")) return float64_of_two<Op::truncated_remainder>(node);
  float64_of_two<Op::floor_remainder>(node);
}

void float64_reciprocal(Translation& node) {
  give_keys(node,
            float64_step(node, Op::divide, {widened(node, node.scalar(1)), keys_at(node, 0)}));
}

void float64_clip(Translation& node) {
  ValueId keys = keys_at(node, 0);
  for (const auto& [index, op] : {std::pair(1, Op::maximum), std::pair(2, Op::minimum)}) {
    ValueId limit = node.optional_input(index) != no_value ? keys_at(node, index) : no_value;
    if (const char* name = index == 1 ? "min" : "max"; node.opset() < 11 && node.has(name)) {
      limit = widened(node, node.scalar(node.real(name, 0)));
    }
    if (limit != no_value) keys = float64_step(node, op, {keys, limit});
  }
  give_keys(node, keys);
}

void float64_range(Translation& node) {
  node.accept("stash_type");  // about narrower floats
  const ValueId start = keys_at(node, 0);
  const ValueId step = keys_at(node, 2);
  const ValueId span = float64_step(node, Op::subtract, {keys_at(node, 1), start});
  const ValueId length =
      float64_step(node, Op::ceil, {float64_step(node, Op::divide, {span, step})});
  const ValueId places = widened(node, count_up_to(node, narrowed(node, length, DType::int64)));
  give_keys(node,
            float64_step(node, Op::add, {start, float64_step(node, Op::multiply, {places, step})}));
}

// The usual translation, on keys. Its first `key_outputs` outputs are keys too.
void translate_on_keys(const Operator& entry, Translation& node, std::size_t key_outputs) {
  ValueIds inputs;
  for (std::size_t i = 0; i < node.input_count(); ++i) {
    inputs.push_back(node.precision(i).type == FloatType::float64 ? keys_at(node, i)
                                                                  : node.optional_input(i));
  }
  node.replace_inputs(inputs);
  entry.translate(node);
  for (std::size_t i = 0; i < std::min(key_outputs, node.outputs().size()); ++i) {
    if (node.outputs()[i] != no_value) give_keys(node, node.outputs()[i], i);
  }
}

// The usual translation, on the integers that the inputs were cast from, if all were.
bool translate_on_integers(const Operator& entry, Translation& node) {
  ValueIds inputs;
  for (std::size_t i = 0; i < node.input_count(); ++i) {
    const Precision precision = node.precision(i);
    if (precision.type == FloatType::float64 && precision.integers == no_value) return false;
    inputs.push_back(precision.integers != no_value ? precision.integers : node.optional_input(i));
  }
  node.replace_inputs(inputs);
  entry.translate(node);
  give_float64(node, node.outputs()[0]);
  return true;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

constexpr std::pair<std::string_view, void (*)(Translation&)> float64_arithmetic[] = {
    {"Abs", float64_of_one<Op::abs>},
    {"Add", float64_of_two<Op::add>},
    {"Ceil", float64_of_one<Op::ceil>},
    {"Clip", float64_clip},
    {"Div", float64_of_two<Op::divide>},
    {"Equal", float64_comparison<Op::equal>},
    {"Floor", float64_of_one<Op::floor>},
    {"Greater", float64_comparison<Op::less, 1>},
    {"GreaterOrEqual", float64_comparison<Op::less_equal, 1>},
    {"Less", float64_comparison<Op::less>},
    {"LessOrEqual", float64_comparison<Op::less_equal>},
    {"Max", float64_of_all<Op::maximum>},
    {"Min", float64_of_all<Op::minimum>},
    {"Mod", float64_mod},
    {"Mul", float64_of_two<Op::multiply>},
    {"Neg", float64_of_one<Op::negate>},
    {"Pow", float64_pow},
    {"Range", float64_range},
    {"Reciprocal", float64_reciprocal},
    {"Round", float64_of_one<Op::round>},
    {"Sqrt", float64_of_one<Op::sqrt>},
    {"Sub", float64_of_two<Op::subtract>},
    {"Sum", float64_of_all<Op::add>},
};

}  // namespace

ValueId widened(Translation& node, ValueId x) { return float64_step(node, Op::widen, {x}); }

ValueId narrowed(Translation& node, ValueId keys, DType dtype) {
  return node.with_rank(node.add(Float64{Op::narrow}, {keys}, dtype), node.rank(keys));
}

ValueId whole_value(Translation& node, const Named& named) {
  if (named.precision.type != FloatType::float64) return named.value;
  return named.precision.keys != no_value ? named.precision.keys : widened(node, named.value);
}

Named from_whole_value(Translation& node, ValueId whole, FloatType type, ValueId layout) {
  if (type != FloatType::float64) return {whole, {type}, layout};
  return {narrowed(node, whole, DType::float32), {type, whole}, layout};
}

void give_float64(Translation& node, ValueId x) {
  node.give(cast(node, x, DType::float32));
  node.set_precision(0, {FloatType::float64, widened(node, x),
                         node[x].is_real() ? no_value : cast(node, x, DType::int64)});
}

bool translate_in_float64(const Operator& entry, Translation& node) {
  bool has_keys = false;
  for (std::size_t i = 0; i < node.input_count(); ++i) {
    has_keys = has_keys || node.precision(i).keys != no_value;
  }
  if (!has_keys) return false;
  for (const auto& [name, translate] : float64_arithmetic) {
    if (name != entry.name) continue;
    translate(node);
    return true;
  }
  if (is_among(entry.name, {"CumSum", "ReduceL1", "ReduceSum"})) {
    return translate_on_integers(entry, node);
  }
  const bool only_moves =
      is_among(entry.name,
               {"Compress", "Concat",    "Expand",    "Flatten",   "Gather", "GatherElements",
                "GatherND", "Identity",  "ReduceMax", "ReduceMin", "Relu",   "Reshape",
                "Slice",    "Split",     "Squeeze",   "Tile",      "TopK",   "Transpose",
                "Trilu",    "Unsqueeze", "Where"}) ||
      (entry.name.starts_with("Scatter") && node.word("reduction", "none") == "none") ||
      (entry.name == "Pad" && node.opset() >= 11 && node.optional_input(2) == no_value);
  if (only_moves) {
    translate_on_keys(entry, node, entry.name == "Split" ? node.outputs().size() : 1);
    return true;
  }
  if (!is_among(entry.name, {"ArgMax", "ArgMin"})) return false;
  translate_on_keys(entry, node, 0);
  return true;
}

}  // namespace kvant::core::onnx
