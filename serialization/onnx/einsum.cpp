#include <algorithm>

#include "base/limits.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

// A tensor with one letter for each axis.
struct Term {
  ValueId value = no_value;
  std::string letters;
};

bool has_letter(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

std::string letters_where(std::string letters, std::string_view others, bool shared) {
  std::erase_if(letters, [&](char letter) { return has_letter(others, letter) != shared; });
  return letters;
}

// The parts between commas and after the arrow, which is spelled out if it is missing. An ellipsis
// becomes one dot.
std::vector<std::string> split_equation(std::string_view equation) {
  std::string compact(equation);
  std::erase(compact, ' ');
  if (compact.find("->") == std::string::npos) {
    std::string once = has_letter(compact, '.') ? "..." : "";
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::count(compact.begin(), compact.end(), letter) == 1) once += letter;
    }
    compact += "->" + once;
  }
  compact.replace(compact.find("->"), 2, ",");
  std::vector<std::string> parts(1);
  for (std::size_t i = 0; i < compact.size(); ++i) {
    const char letter = compact[i];
    if (letter == ',') {
      parts.emplace_back();
      continue;
    }
    const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    const bool is_ellipsis = compact.compare(i, 3, "...") == 0 && !has_letter(parts.back(), '.');
    require((is_letter || is_ellipsis) && parts.back().size() <= max_rank, "its equation ",
            quote(equation), " is malformed, or has over ", max_rank, " axes");
    parts.back() += letter;
    if (is_ellipsis) i += 2;
  }
  return parts;
}

// Names the axes of each ellipsis with digits, counted from its end as broadcasting does.
void spell_out_ellipses(Translation& node, const ValueIds& inputs,
                        std::vector<std::string>& parts) {
  constexpr std::string_view digits = "76543210";
  static_assert(digits.size() == max_rank);
  std::int64_t most = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::size_t dot = parts[i].find('.');
    if (dot == std::string::npos) continue;
    std::int64_t axes = most;
    if (i < inputs.size()) {
      const std::optional<int> rank = node.inferred_rank(inputs[i]);
      if (!rank) node.fail_for_lack("an ellipsis on an input of unknown rank");
      axes = clamped<std::int64_t>(*rank + 1 - std::ssize(parts[i]), 0, max_rank);
    }
    most = std::max(most, axes);
    parts[i].replace(dot, 1, digits.substr(max_rank - axes));
  }
}

ValueId arranged(Translation& node, const Term& term, const std::string& letters) {
  Ints order;
  for (const char letter : letters) order.push_back(static_cast<int>(term.letters.find(letter)));
  return order.empty() ? term.value : transposed(node, term.value, order);
}

// Takes the diagonal of each pair of axes that have one letter.
Term without_repeats(Translation& node, Term term) {
  for (std::size_t first = 0; first < term.letters.size();) {
    const char letter = term.letters[first];
    const std::size_t second = term.letters.find(letter, first + 1);
    if (second == std::string::npos) {
      ++first;
      continue;
    }
    Ints axes;
    for (std::size_t axis = 0; axis < term.letters.size(); ++axis) {
      if (axis != first && axis != second) axes.push_back(static_cast<std::int64_t>(axis));
    }
    axes.insert(axes.end(), {static_cast<std::int64_t>(first), static_cast<std::int64_t>(second)});
    const ValueId x = transposed(node, term.value, axes);
    // The reshape fails unless the matrices are square.
    const ValueId side = sizes_of(node, x, -1);
    const ValueId rows =
        reshaped(node, x, {sizes_of(node, x, 0, -2), binary(node, BinaryOp::multiply, side, side)});
    const ValueId step = binary(node, BinaryOp::add, side, node.list({1}));
    term.value =
        node.add(Slice{{0}, {INT64_MAX}, {-1}}, {rows, no_value, no_value, no_value, step});
    term.letters.erase(second, 1).erase(first, 1).push_back(letter);
  }
  return term;
}

// Sums over the axes that are not `needed`.
Term summed(Translation& node, const Term& term, const std::string& needed) {
  Reduce sum{.keep_dims = false};
  for (std::int64_t axis = 0; axis < std::ssize(term.letters); ++axis) {
    if (!has_letter(needed, term.letters[axis])) sum.axes.push_back(axis);
  }
  if (sum.axes.empty()) return term;
  return {node.add(sum, {term.value}), letters_where(term.letters, needed, true)};
}

// `x` with its axes from `start` to `middle` merged into one, and the rest into another.
ValueId as_matrices(Translation& node, ValueId x, std::int64_t start, std::int64_t middle) {
  return reshaped(
      node, x,
      {sizes_of(node, x, 0, start), count_of(node, x, start, middle), count_of(node, x, middle)});
}

Term contracted(Translation& node, const Term& left, const Term& right, const std::string& needed) {
  const std::string shared = letters_where(left.letters, right.letters, true);
  const std::string batch = letters_where(shared, needed, true);
  const std::string depth = letters_where(shared, needed, false);
  const std::string rows = letters_where(left.letters, shared, false);
  const std::string columns = letters_where(right.letters, shared, false);
  ValueId a = arranged(node, left, batch + rows + depth);
  ValueId b = arranged(node, right, batch + depth + columns);
  const auto start = std::ssize(batch);
  if (!depth.empty()) {
    // A summed axis of size 1 is broadcast. Weights that need not be stay as they are, so constant.
    const std::int64_t end = start + std::ssize(depth);
    a = node.add(Expand{}, {a, sizes_of(node, b, start, end)});
    if (!node[right.value].constant || std::ranges::count(node[right.value].shape.dims(), 1) > 0) {
      const ValueId ones = node.list(Ints(columns.size(), 1));
      b = node.add(Expand{}, {b, joined(node, {sizes_of(node, a, -std::ssize(depth)), ones})});
    }
  }
  const ValueId product =
      node.add(MatMul{}, {as_matrices(node, a, start, start + std::ssize(rows)),
                          as_matrices(node, b, start, start + std::ssize(depth))});
  const ValueId dims = node.add(Concat{}, {sizes_of(node, product, 0, start),
                                           sizes_of(node, a, start, start + std::ssize(rows)),
                                           sizes_of(node, b, start + std::ssize(depth))});
  return {node.add(Reshape{}, {product, dims}), batch + rows + columns};
}

}  // namespace

void translate_einsum(Translation& node) {
  constexpr std::size_t most_operands = 8;
  std::vector<std::string> parts =
      split_equation(node.get("equation", Attribute::Type::word).bytes);
  const ValueIds inputs = node.all_inputs();
  require(parts.size() == inputs.size() + 1 && inputs.size() <= most_operands, "its equation has ",
          parts.size() - 1, " operands for ", inputs.size(), " inputs; the limit is ",
          most_operands);
  spell_out_ellipses(node, inputs, parts);
  for (const char letter : parts.back()) {
    require(std::ranges::count(parts.back(), letter) == 1,
            "its equation's result repeats a letter");
  }
  const auto letters_from = [&](std::size_t first) {
    std::string letters;
    for (std::size_t i = first; i < parts.size(); ++i) letters += parts[i];
    return letters;
  };
  const auto operand = [&](std::size_t i) {
    require(node.rank(inputs[i]).value_or(std::ssize(parts[i])) == std::ssize(parts[i]), "input ",
            i, " does not have the axes ", quote(parts[i]));
    return without_repeats(node, {inputs[i], parts[i]});
  };
  Term total = summed(node, operand(0), letters_from(1));
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const std::string needed = letters_from(i + 1);
    total = contracted(node, total, summed(node, operand(i), total.letters + needed), needed);
  }
  require(letters_where(parts.back(), total.letters, false).empty(),
          "its equation's result has a letter that no operand has");
  node.give(arranged(node, total, parts.back()));
}

}  // namespace kvant::core::onnx
