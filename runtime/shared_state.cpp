#include "runtime/shared_state.h"

#include <cstring>

namespace kvant::core {

SharedState::Key SharedState::key_of(const Graph& graph, std::size_t entry, std::size_t index) {
  const std::int32_t variable = graph.states[index].variable;
  return variable >= 0 ? Key{variable, 0, 0} : Key{-1, entry, index};
}

void SharedState::add(const Graph& graph, std::size_t entry) {
  for (std::size_t index = 0; index < graph.states.size(); ++index) {
    const Key key = key_of(graph, entry, index);
    if (blocks_.contains(key)) continue;
    const Tensor& initial = graph.states[index].initial;
    const Bytes present = Bytes::copy_of(initial.data(), initial.bytes().size());
    blocks_.emplace(key, Block{initial, present});
  }
}

std::byte* SharedState::memory(const Graph& graph, std::size_t entry, std::size_t index) const {
  return blocks_.at(key_of(graph, entry, index)).present.data();
}

void SharedState::reset() {
  for (const auto& [key, block] : blocks_)
    std::memcpy(block.present.data(), block.initial.data(), block.present.size());
}

}  // namespace kvant::core
