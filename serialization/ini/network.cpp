#include "serialization/ini/network.h"

#include <algorithm>
#include <map>

namespace kvant::core::ini {
namespace {

using Places = Network::Places;

class LayerNames {
 public:
  explicit LayerNames(const std::vector<Keys>& layers) {
    for (const Keys& layer : layers) {
      places_.emplace(lowercase(layer.name()), names_.size());
      names_.emplace_back(layer.name());
    }
  }

  Places input_layers(const Keys& keys) const {
    return keys.read("input_layers", [&](std::string_view list) {
      Places places;
      for (std::string_view name : split(list, ',')) {
        if (name.ends_with("(0)")) name.remove_suffix(3);  // a layer's first and only output
        const auto found = places_.find(lowercase(name));
        if (found == places_.end()) fail_unknown("layer", name, names_);
        places.push_back(found->second);
      }
      return places;
    });
  }

 private:
  std::map<std::string, std::size_t> places_;
  Words names_;
};

// Depth-first from each unvisited layer; the order in which they finish, reversed.
Places nntrainer_order(const std::vector<Keys>& layers, const std::vector<Places>& readers) {
  enum class Mark : std::uint8_t { unseen, open, finished };
  std::vector<Mark> marks(layers.size(), Mark::unseen);
  Places readers_seen(layers.size());
  Places order;
  for (std::size_t root = 0; root < layers.size(); ++root) {
    if (marks[root] != Mark::unseen) continue;
    for (Places path = {root}; !path.empty();) {
      const std::size_t layer = path.back();
      marks[layer] = Mark::open;
      if (readers_seen[layer] == readers[layer].size()) {
        marks[layer] = Mark::finished;
        order.push_back(layer);
        path.pop_back();
        continue;
      }
      const std::size_t reader = readers[layer][readers_seen[layer]++];
      require(marks[reader] != Mark::open, layers[reader],
              ": it depends on its own output, through ", layers[layer]);
      if (marks[reader] == Mark::unseen) path.push_back(reader);
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

}  // namespace

Network::Network(std::vector<Keys> layer_sections, const Keys& model)
    : layers(std::move(layer_sections)), sources(layers.size()) {
  require(!layers.empty(), "it describes no layers");
  const LayerNames names(layers);
  std::vector<Places> readers(layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].has("input_layers")) {
      sources[i] = within([&] { return names.input_layers(layers[i]); }, layers[i]);
    } else if (!layers[i].has("input_shape")) {
      require(i > 0, layers[i], ": the first layer needs an input_shape, such as 1:28:28");
      sources[i] = {i - 1};
    }
    for (const std::size_t source : sources[i]) readers[source].push_back(i);
  }
  order = nntrainer_order(layers, readers);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (sources[order[i]].empty()) inputs.push_back(order[i]);
    if (readers[i].empty()) outputs.push_back(i);
  }
  if (!model.has("input_layers")) return;

  Places listed = within([&] { return names.input_layers(model); }, model);
  Places sorted = listed;
  std::sort(sorted.begin(), sorted.end());
  std::sort(inputs.begin(), inputs.end());
  require(sorted == inputs, model, ": input_layers must name each of the ", inputs.size(),
          " layer(s) with an input_shape once");
  inputs = std::move(listed);
}

}  // namespace kvant::core::ini
