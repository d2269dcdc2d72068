#include "layers/math/tree_ensemble.h"

#include <algorithm>

#include "base/limits.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

using TreeNode = TreeEnsemble::Node;

struct Ballot {
  double total = 0;
  bool has_vote = false;

  void take(TreeEnsemble::Aggregate aggregate, double vote) {
    if (aggregate == TreeEnsemble::Aggregate::sum || !has_vote) {
      total += vote;
    } else {
      total = aggregate == TreeEnsemble::Aggregate::min ? min(total, vote) : max(total, vote);
    }
    has_vote = true;
  }
};

struct Forest {
  TreeEnsemble layer;
  std::int64_t features;
  std::int64_t node_count;
  std::int64_t trees;

  static void check_column(std::int64_t at, std::int64_t column, std::int64_t count,
                           const char* what) {
    if (column < 0 || column >= count)
      fail(Fault::invalid_argument, "node ", at, " names ", what, " ", column, "; there are ",
           count);
  }

  template <class Real>
  void vote(const Buffers& buffers, std::int64_t row, Ballot* ballots) const {
    const Real* x = buffers.input<Real>(0) + row * features;
    const auto* nodes = buffers.input<TreeNode>(1);
    const auto* values = buffers.input<Real>(2);
    for (std::int64_t tree = 0; tree < trees && !is_cancelled(); ++tree) {
      std::int32_t before = -1;
      for (std::int32_t at = buffers.input<std::int32_t>(3)[tree]; at != TreeNode::end;) {
        if (at <= before || at >= node_count)
          fail(Fault::invalid_argument, "tree ", tree, " leads to ", at,
               ", which is no later node");
        before = at;
        const TreeNode& node = nodes[at];
        const Real value = values[at];
        if (node.test == TreeNode::vote) {
          check_column(at, node.column, layer.targets, "target");
          ballots[node.column].take(layer.aggregate, value);
          at = node.if_true;
          continue;
        }
        check_column(at, node.column, features, "feature");
        const Real feature = x[node.column];
        const int order = (feature < value ? TreeNode::less : 0) |
                          (feature == value ? TreeNode::equal : 0) |
                          (feature > value ? TreeNode::greater : 0);
        at = (node.test & (order == 0 ? TreeNode::unordered : order)) != 0 ? node.if_true
                                                                           : node.if_false;
      }
    }
  }
};

}  // namespace

KVANT_SETUP void TreeEnsemble::fields(Fields& fields) {
  fields("targets", targets);
  fields.choice("aggregate", aggregate, {"sum", "min", "max"});
}

KVANT_SETUP void TreeEnsemble::infer(Operands& operands) {
  operands.expect(4, 4);
  const Operand& x = operands.input(0);
  const Operand& nodes = operands.input(1);
  const Operand& values = operands.input(2);
  const Operand& roots = operands.input(3);
  require((x.dtype == DType::float32 || x.dtype == DType::float64) && x.shape.rank() == 2 &&
              values.dtype == x.dtype && operands.output().dtype == x.dtype,
          "its features are ", x,
          "; expected a matrix of float32 or float64, like its values and output");
  require(nodes.dtype == DType::int32 && values.shape.rank() == 1 && values.shape.is_known() &&
              nodes.shape == Shape{values.count(), 4} && roots.dtype == DType::int32 &&
              roots.shape.rank() == 1,
          "its nodes are ", nodes, " and its roots ", roots,
          "; expected int32, with 4 for each of its values ", values.shape);
  require(targets > 0 && targets <= max_elements, "it has ", targets, " targets");
  operands.outputs[0].shape = Shape::partial({x.shape[0], targets});
}

KVANT_SETUP Kernel TreeEnsemble::reference(const Operands& operands) const {
  const Operand& x = operands.input(0);
  const Forest forest{*this, x.shape[1], operands.input(2).count(), operands.input(3).count()};
  Kernel kernel;
  const auto scratch = kernel.reserve<Ballot>(targets);
  kernel.run = [=, width = targets, dtype = x.dtype, rows = x.shape[0]](const Buffers& buffers) {
    Ballot* ballots = scratch.in(buffers);
    for (std::int64_t row = 0; row < rows && !is_cancelled(); ++row) {
      std::fill_n(ballots, width, Ballot{});
      if (dtype == DType::float32) {
        forest.vote<float>(buffers, row, ballots);
      } else {
        forest.vote<double>(buffers, row, ballots);
      }
      for (std::int64_t i = 0; i < width; ++i)
        store_double(dtype, buffers.output(), row * width + i, ballots[i].total);
    }
  };
  return kernel;
}

// At worst, each tree passes through every node.
std::int64_t TreeEnsemble::steps(const Operands& operands) const {
  const double most = static_cast<double>(operands.input(0).shape[0]) *
                      static_cast<double>(operands.input(2).count()) *
                      static_cast<double>(operands.input(3).count());
  return static_cast<std::int64_t>(min(most, 0x1p50));
}

}  // namespace kvant::core
