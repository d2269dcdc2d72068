#include <algorithm>

#include "base/limits.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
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

// The parts between commas and after the arrow, which is spelled out if it is missing.
std::vector<std::string> split_equation(std::string_view equation) {
  std::string compact(equation);
  std::erase(compact, ' ');
  if (compact.find("->") == std::string::npos) {
    std::string once;
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::count(compact.begin(), compact.end(), letter) == 1) once += letter;
    }
    compact += "->" + once;
  }
  compact.replace(compact.find("->"), 2, ",");
  std::vector<std::string> parts(1);
  for (const char letter : compact) {
    const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (letter == ',') {
      parts.emplace_back();
    } else if (!is_letter || has_letter(parts.back(), letter) || parts.back().size() == max_rank) {
      fail(Fault::unsupported, "the equation ", quote(equation),
           " (supported: distinct letters, with no ellipsis)");
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

ValueId arranged(Translation& node, const Term& term, const std::string& letters) {
  Ints order;
  for (const char letter : letters) order.push_back(static_cast<int>(term.letters.find(letter)));
  return order.empty() ? term.value : transposed(node, term.value, order);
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
  const auto product = [&](std::int64_t first, std::int64_t end) {
    const ValueId count = node.add(ShapeOf{ShapeOf::Result::count, first, end}, {x}, DType::int64);
    return node.add(Reshape{.dims = {1}}, {count});
  };
  const ValueId dims = node.add(
      Concat{}, {sizes_of(node, x, 0, start), product(start, middle), product(middle, max_rank)});
  return node.add(Reshape{}, {x, dims});
}

Term contracted(Translation& node, const Term& left, const Term& right, const std::string& needed) {
  const std::string shared = letters_where(left.letters, right.letters, true);
  const std::string batch = letters_where(shared, needed, true);
  const std::string depth = letters_where(shared, needed, false);
  const std::string rows = letters_where(left.letters, shared, false);
  const std::string columns = letters_where(right.letters, shared, false);
  ValueId a = arranged(node, left, batch + rows + depth);
  const ValueId b = arranged(node, right, batch + depth + columns);
  const auto start = std::ssize(batch);
  if (depth.size() > 1) {
    // Merged, the axes [1, n] would seem to fit [n, 1]. Weights stay as they are, so constant.
    a = node.add(Expand{}, {a, sizes_of(node, b, start, start + std::ssize(depth))});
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
  const std::vector<std::string> parts =
      split_equation(node.get("equation", Attribute::Type::word).bytes);
  const ValueIds inputs = node.all_inputs();
  require(parts.size() == inputs.size() + 1 && inputs.size() <= most_operands, "its equation has ",
          parts.size() - 1, " operands for ", inputs.size(), " inputs; the limit is ",
          most_operands);
  const auto letters_from = [&](std::size_t first) {
    std::string letters;
    for (std::size_t i = first; i < parts.size(); ++i) letters += parts[i];
    return letters;
  };
  const auto operand = [&](std::size_t i) {
    require(node.rank(inputs[i]).value_or(std::ssize(parts[i])) == std::ssize(parts[i]), "input ",
            i, " does not have the axes ", quote(parts[i]));
    return Term{inputs[i], parts[i]};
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
