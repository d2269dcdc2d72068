#include <algorithm>
#include <cmath>
#include <map>

#include "layers/math/tree_ensemble.h"
#include "serialization/onnx/ml_operators.h"
#include "tensor/elements.h"

// The tree ensembles of ai.onnx.ml.
namespace kvant::core::onnx {
namespace {

using ForestNode = TreeEnsemble::Node;
using Reals = std::vector<double>;

// In the order of ONNX's numbers.
constexpr std::pair<std::string_view, std::int32_t> branch_modes[] = {
    {"BRANCH_LEQ", ForestNode::less | ForestNode::equal},
    {"BRANCH_LT", ForestNode::less},
    {"BRANCH_GTE", ForestNode::greater | ForestNode::equal},
    {"BRANCH_GT", ForestNode::greater},
    {"BRANCH_EQ", ForestNode::equal},
    {"BRANCH_NEQ", ForestNode::less | ForestNode::greater | ForestNode::unordered}};
constexpr std::int64_t member_mode = 6;

Reals reals_of_tensor(Translation& node, std::string_view name) {
  const Attribute* given = node.find(name, Attribute::Type::tensor);
  if (given == nullptr) return {};
  const Tensor tensor = node.read_tensor(*given).values;
  Reals values(tensor.count());
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    values[i] = load_double(tensor.dtype(), tensor.data(), i);
  return values;
}

// The attribute NAME or NAME_as_tensor.
Reals reals_of_either(Translation& node, std::string_view name) {
  const std::vector<float> listed = node.reals(name);
  const Reals wide = reals_of_tensor(node, text(name, "_as_tensor"));
  return listed.empty() ? wide : Reals(listed.begin(), listed.end());
}

void check_length(std::string_view name, std::size_t length, std::size_t expected) {
  require(length == expected, "its ", name, " has ", length, " elements; expected ", expected);
}

Ints integers_for(Translation& node, std::string_view name, std::size_t count) {
  Ints list = node.integers(name);
  check_length(name, list.size(), count);
  return list;
}

// What each node adds to its test for a feature that is NaN.
Ints missing_value_tests(Translation& node, std::size_t count) {
  constexpr std::string_view name = "nodes_missing_value_tracks_true";
  Ints tests = node.integers(name).empty() ? Ints(count) : integers_for(node, name, count);
  for (std::int64_t& test : tests) test = test != 0 ? ForestNode::unordered : 0;
  return tests;
}

std::int32_t checked_index(std::int64_t index, std::int64_t count, std::string_view what) {
  require(index >= 0 && index < min<std::int64_t>(count, INT32_MAX), "it names ", what, " ", index,
          ", which does not exist");
  return static_cast<std::int32_t>(index);
}

ValueId real_list(Translation& node, DType dtype, const Reals& values) {
  const Tensor tensor(dtype, {std::ssize(values)});
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    store_double(dtype, tensor.data(), i, values[i]);
  return node.constant(tensor);
}

// Nodes in any order, on their way to the layer's.
struct ForestDraft {
  std::vector<ForestNode> nodes;
  Reals values;
  Ints roots;

  std::int32_t add(const ForestNode& node, double value) {
    nodes.push_back(node);
    values.push_back(value);
    return checked_index(std::ssize(nodes) - 1, INT32_MAX, "node");
  }

  Ints count_parents() const {
    Ints parents(nodes.size());
    for (const ForestNode& node : nodes) {
      for (const std::int32_t child : {node.if_true, node.if_false}) {
        if (child != ForestNode::end) ++parents[child];
      }
    }
    return parents;
  }

  // Each after all that lead to it, and depth first, so that a walk stays in few cache lines.
  Ints forward_order() const {
    Ints parents = count_parents();
    Ints ready;
    for (std::int64_t i = std::ssize(nodes); i-- > 0;) {
      if (parents[i] == 0) ready.push_back(i);
    }
    Ints order;
    while (!ready.empty()) {
      const ForestNode& node = nodes[order.emplace_back(ready.back())];
      ready.pop_back();
      for (const std::int32_t child : {node.if_false, node.if_true}) {
        if (child != ForestNode::end && --parents[child] == 0) ready.push_back(child);
      }
    }
    require(order.size() == nodes.size(), "its trees have a cycle");
    return order;
  }

  // `aggregate` is ONNX's number: average, sum, min or max.
  ValueId scores(Translation& node, std::int64_t targets, std::int64_t aggregate) const {
    const Ints order = forward_order();
    const Ints place = inverse_permutation(order);
    const Tensor table(DType::int32, {std::ssize(order), 4});
    Reals moved_values;
    for (const std::int64_t from : order) {
      ForestNode& moved = table.data<ForestNode>()[moved_values.size()] = nodes[from];
      for (std::int32_t* child : {&moved.if_true, &moved.if_false}) {
        if (*child != ForestNode::end) *child = static_cast<std::int32_t>(place[*child]);
      }
      moved_values.push_back(values[from]);
    }
    const DType dtype =
        node[node.input(0)].dtype == DType::float64 ? DType::float64 : DType::float32;
    const ValueIds inputs = {
        feature_rows(node, dtype), node.constant(table), real_list(node, dtype, moved_values),
        node.constant(Tensor::of_ints(DType::int32, {std::ssize(roots)}, permuted(place, roots)))};
    const TreeEnsemble layer{
        targets, static_cast<TreeEnsemble::Aggregate>(clamped<std::int64_t>(aggregate - 1, 0, 2))};
    const ValueId total = node.with_rank(node.add(layer, inputs), 2);
    return aggregate != 0 ? total
                          : binary(node, BinaryOp::divide, total,
                                   node.scalar(static_cast<float>(roots.size())));
  }
};

// The form of the classifier and the regressor, whose nodes have ids within their trees. `votes` is
// how the names of their votes' attributes start.
ForestDraft read_numbered_trees(Translation& node, std::string_view votes, std::int64_t targets) {
  node.accept("nodes_hitrates");  // these two are statistics
  node.accept("nodes_hitrates_as_tensor");
  const std::vector<std::string_view> modes = node.words("nodes_modes");
  const std::size_t count = modes.size();
  const Ints trees = integers_for(node, "nodes_treeids", count);
  const Ints ids = integers_for(node, "nodes_nodeids", count);
  const Ints features = integers_for(node, "nodes_featureids", count);
  const Ints if_true = integers_for(node, "nodes_truenodeids", count);
  const Ints if_false = integers_for(node, "nodes_falsenodeids", count);
  const Ints if_missing = missing_value_tests(node, count);
  const Reals thresholds = reals_of_either(node, "nodes_values");
  check_length("nodes_values", thresholds.size(), count);

  ForestDraft forest;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int32_t> places;
  for (std::size_t i = 0; i < count; ++i) {
    // Until it is a branch or has a vote, it only ends the walk.
    const std::int32_t place = forest.add({.test = 0}, thresholds[i]);
    require(places.try_emplace({trees[i], ids[i]}, place).second, "tree ", trees[i], " has node ",
            ids[i], " twice");
  }
  const auto place_of = [&](std::int64_t tree, std::int64_t id) {
    const auto found = places.find({tree, id});
    require(found != places.end(), "tree ", tree, " has no node ", id);
    return found->second;
  };
  for (std::size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode =
        std::ranges::find(branch_modes, modes[i], [](const auto& known) { return known.first; });
    if (mode == std::end(branch_modes)) fail(Fault::unsupported, "the mode ", quote(modes[i]));
    forest.nodes[i] = {checked_index(features[i], INT32_MAX, "feature"),
                       mode->second | static_cast<std::int32_t>(if_missing[i]),
                       place_of(trees[i], if_true[i]), place_of(trees[i], if_false[i])};
  }
  const Ints parents = forest.count_parents();
  std::set<std::int64_t> rooted;
  for (std::int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == 0 && rooted.insert(trees[i]).second) forest.roots.push_back(i);
  }

  const Reals weights = reals_of_either(node, text(votes, "_weights"));
  const Ints vote_trees = integers_for(node, text(votes, "_treeids"), weights.size());
  const Ints vote_leaves = integers_for(node, text(votes, "_nodeids"), weights.size());
  const Ints vote_targets = integers_for(node, text(votes, "_ids"), weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::int32_t leaf = place_of(vote_trees[i], vote_leaves[i]);
    if (modes[leaf] != "LEAF") continue;  // as ONNX Runtime does
    // The new vote takes the leaf's place, and an earlier one moves behind it.
    const ForestNode earlier = forest.nodes[leaf];
    const std::int32_t next = earlier.test == ForestNode::vote
                                  ? forest.add(earlier, forest.values[leaf])
                                  : ForestNode::end;
    forest.nodes[leaf] = {checked_index(vote_targets[i], targets, "target"), ForestNode::vote,
                          next};
    forest.values[leaf] = weights[i];
  }
  return forest;
}

ValueId plus_base_values(Translation& node, ValueId scores, const Reals& bases,
                         std::int64_t targets) {
  if (!bases.empty()) {
    check_length("base_values", bases.size(), targets);
    scores = binary(node, BinaryOp::add, scores, real_list(node, node[scores].dtype, bases));
  }
  return cast(node, scores, DType::float32);
}

}  // namespace

void translate_tree_regressor(Translation& node) {
  const std::int64_t targets = node.integer("n_targets", 1);
  const int named = node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const ValueId total = read_numbered_trees(node, "target", targets)
                            .scores(node, targets, named < 2 ? 1 - named : named);
  const ValueId scores =
      plus_base_values(node, total, reals_of_either(node, "base_values"), targets);
  node.give(transformed_scores(node, read_post_transform(node), scores));
  node.set_precision(0, {});
}

void translate_tree_classifier(Translation& node) {
  const Ints labels = read_class_labels(node, "classlabels_int64s");
  ForestDraft forest = read_numbered_trees(node, "class", std::ssize(labels));
  Reals bases = reals_of_either(node, "base_values");
  const PostTransform transform = read_post_transform(node);
  // Of two classes, converters score only the second, whichever they name.
  const Ints classes = node.integers("class_ids");
  const bool scores_one = labels.size() == 2 &&
                          std::ranges::adjacent_find(classes, std::not_equal_to()) == classes.end();
  bool are_probabilities = transform == PostTransform::none;
  if (scores_one) {
    if (bases.size() == 2) bases.erase(bases.begin());
    for (std::size_t i = 0; i < forest.nodes.size(); ++i) {
      if (forest.nodes[i].test != ForestNode::vote) continue;
      forest.nodes[i].column = 0;
      are_probabilities = are_probabilities && forest.values[i] >= 0;
    }
  }
  const std::int64_t targets = scores_one ? 1 : std::ssize(labels);
  ValueId scores = plus_base_values(node, forest.scores(node, targets, 1), bases, targets);
  if (scores_one) scores = with_first_class(node, scores, are_probabilities ? 1 : 0);
  give_best_label(node, labels, scores);
  node.give(transformed_scores(node, transform, scores), 1);
  node.set_precision(1, {});
}

void translate_tree_ensemble(Translation& node) {
  node.accept("nodes_hitrates");
  node.expect("aggregate_function", {1, 0, 2, 3});
  node.expect("post_transform", {0, 1, 2, 3});
  const std::int64_t targets = node.integer("n_targets");
  const Ints modes =
      node.read_tensor(node.get("nodes_modes", Attribute::Type::tensor)).values.to_ints();
  const std::size_t count = modes.size();
  const Ints features = integers_for(node, "nodes_featureids", count);
  const Ints children[] = {integers_for(node, "nodes_truenodeids", count),
                           integers_for(node, "nodes_falsenodeids", count)};
  const Ints are_leaves[] = {integers_for(node, "nodes_trueleafs", count),
                             integers_for(node, "nodes_falseleafs", count)};
  const Ints if_missing = missing_value_tests(node, count);
  const Reals members = reals_of_tensor(node, "membership_values");
  const Reals weights = reals_of_tensor(node, "leaf_weights");
  const Ints leaf_targets = integers_for(node, "leaf_targetids", weights.size());

  ForestDraft forest{std::vector<ForestNode>(count), reals_of_tensor(node, "nodes_splits"),
                     node.integers("tree_roots")};
  check_length("nodes_splits", forest.values.size(), count);
  for (const std::int64_t root : forest.roots) checked_index(root, std::ssize(modes), "node");
  for (std::size_t i = 0; i < weights.size(); ++i)
    forest.add({checked_index(leaf_targets[i], targets, "target")}, weights[i]);
  auto member = members.begin();
  for (std::size_t i = 0; i < count; ++i) {
    const auto child = [&](int side) {
      if (are_leaves[side][i] == 0)
        return checked_index(children[side][i], std::ssize(modes), "node");
      return checked_index(children[side][i], std::ssize(weights), "leaf") +
             static_cast<std::int32_t>(count);
    };
    ForestNode branch{checked_index(features[i], INT32_MAX, "feature"),
                      static_cast<std::int32_t>(if_missing[i]), child(0), child(1)};
    if (modes[i] == member_mode) {
      // A chain of tests, one for each member. NaN ends the set.
      for (; member != members.end() && !std::isnan(*member); ++member)
        branch.if_false = forest.add(
            {branch.column, ForestNode::equal, branch.if_true, branch.if_false}, *member);
      if (member != members.end()) ++member;
    } else {
      branch.test |= branch_modes[checked_index(modes[i], member_mode, "mode")].second;
    }
    forest.nodes[i] = branch;
  }
  if (!node.refusals().empty()) return;
  const ValueId scores = forest.scores(node, targets, node.integer("aggregate_function", 1));
  node.give(transformed_scores(node, static_cast<PostTransform>(node.integer("post_transform", 0)),
                               scores));
}

}  // namespace kvant::core::onnx
