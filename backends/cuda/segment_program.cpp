#include "backends/cuda/segment_program.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/steps/steps.h"
#include "graph/use_def.h"
#include "layers/math/unary.h"

namespace kvant::core::cuda {
namespace {

// The lookup that this node can apply as it stores its output, if there is one.
Node* fusable_lookup(const Graph& layers, const UseDef& use_def, const Node& node,
                     const Operands& operands) {
  Node* reader = use_def.only_reader(node.outputs[0]);
  const bool fits = reader != nullptr && reader->layer.as<Lookup>() != nullptr &&
                    bits_of(layers[reader->outputs[0]].dtype) == 8 &&
                    takes_fused_table(node.layer, operands);
  return fits ? reader : nullptr;
}

}  // namespace

SegmentProgram::SegmentProgram(Graph layers, const Device& device, WeightCache& weights)
    : device_(device), input_count_(layers.inputs.size()), graph_(device.context()) {
  plan_steps(layers, weights);
  Ints scratch_bytes;
  for (const Step& step : steps_) scratch_bytes.push_back(step.scratch_bytes);
  const MemoryPlan plan = plan_memory(layers, scratch_bytes);
  arena_ = device.allocate(plan.caches_offset);
  cache_bytes_ = plan.bytes - plan.caches_offset;
  for (const Step& step : steps_) fault_message_ = step.fault.empty() ? fault_message_ : step.fault;
  if (!fault_message_.empty()) fault_ = device.allocate(sizeof fault_seen_);
  build_graph(layers, plan);
}

void SegmentProgram::plan_steps(Graph& layers, WeightCache& weights) {
  const UseDef use_def(layers);
  const ValueIds owner = find_owners(layers);
  for (Node& node : layers.nodes) {
    Step& step = steps_.emplace_back();
    if (node.outputs.empty() || owner[node.outputs[0]] != node.outputs[0]) continue;
    const Operands operands = layers.operands(node);
    const Tensor* table = nullptr;
    if (Node* lookup = fusable_lookup(layers, use_def, node, operands)) {
      table = &layers[lookup->inputs[1]].require_constant("its table");
      node.outputs = std::exchange(lookup->outputs, {});
      lookup->inputs.clear();
    }
    StepBuilder builder(device_, weights, operands, table);
    within([&] { plan_step(node.layer, operands)(builder); }, node);
    step = builder.finish();
  }
}

void SegmentProgram::build_graph(const Graph& layers, const MemoryPlan& plan) {
  std::vector<int> boundary_of(layers.values.size(), -1);  // by owner
  for (const std::vector<Port>* ports : {&layers.inputs, &layers.outputs}) {
    for (const Port& port : *ports) {
      const ValueId owner = plan.owner[port.value];
      boundary_of[owner] = static_cast<int>(boundaries_.size());
      boundaries_.push_back({layers[port.value].bytes(), plan.offset[owner]});
    }
  }
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const Node& node = layers.nodes[index];
    for (const Launch& launch : steps_[index].launches) {
      Addresses addresses;
      BoundaryUse use{graph_.size(), std::vector<int>(launch.places.size(), -1)};
      for (std::size_t i = 0; i < launch.places.size(); ++i) {
        const Place& place = launch.places[i];
        if (place.kind == Place::Kind::fixed) {
          addresses.at[i] = place.address;
        } else if (place.kind == Place::Kind::fault) {
          addresses.at[i] = fault_.data();
        } else if (place.kind == Place::Kind::scratch) {
          addresses.at[i] = arena_.data() + plan.scratch_offset[index] + place.index;
        } else {
          const ValueId owner = plan.owner[(
              place.kind == Place::Kind::input ? node.inputs : node.outputs)[place.index]];
          if (plan.offset[owner] < plan.caches_offset)
            addresses.at[i] = arena_.data() + plan.offset[owner];
          use.boundaries[i] = boundary_of[owner];
        }
      }
      graph_.append(launch, addresses);
      if (*std::max_element(use.boundaries.begin(), use.boundaries.end()) >= 0)
        boundary_uses_.push_back(std::move(use));
    }
  }
  graph_.instantiate();
}

void SegmentProgram::follow_buffers(const Buffers& buffers) {
  for (std::size_t i = 0; i < boundaries_.size(); ++i) {
    Boundary& boundary = boundaries_[i];
    boundary.address =
        i < input_count_ ? const_cast<void*>(buffers.input(i)) : buffers.output(i - input_count_);
    boundary.is_staged = !device_.holds(boundary.address);
    if (!boundary.is_staged) continue;
    const std::int64_t past_arena = boundary.offset - static_cast<std::int64_t>(arena_.size());
    if (past_arena >= 0 && caches_.size() == 0) caches_ = device_.allocate(cache_bytes_);
    boundary.address =
        past_arena >= 0 ? caches_.data() + past_arena : arena_.data() + boundary.offset;
  }
  for (const BoundaryUse& use : boundary_uses_) {
    Addresses addresses = graph_.addresses(use.kernel);
    for (std::size_t i = 0; i < use.boundaries.size(); ++i) {
      if (use.boundaries[i] >= 0) addresses.at[i] = boundaries_[use.boundaries[i]].address;
    }
    graph_.set_operands(use.kernel, addresses);
  }
}

void SegmentProgram::enqueue(const Buffers& buffers) {
  if (fault_.size() > 0)
    check(cudaMemsetAsync(fault_.data(), 0, fault_.size(), device_.stream()), "clear memory");
  for (std::size_t i = 0; i < input_count_; ++i) {
    const Boundary& input = boundaries_[i];
    if (!input.is_staged) continue;
    check(cudaMemcpyAsync(input.address, buffers.input(i), input.bytes, cudaMemcpyHostToDevice,
                          device_.stream()),
          "take an input");
  }
  graph_.start(device_.stream());
  for (std::size_t i = input_count_; i < boundaries_.size(); ++i) {
    const Boundary& output = boundaries_[i];
    if (!output.is_staged) continue;
    check(cudaMemcpyAsync(buffers.output(i - input_count_), output.address, output.bytes,
                          cudaMemcpyDeviceToHost, device_.stream()),
          "give an output");
  }
  if (fault_.size() == 0) return;
  check(cudaMemcpyAsync(&fault_seen_, fault_.data(), fault_.size(), cudaMemcpyDeviceToHost,
                        device_.stream()),
        "give an output");
}

void SegmentProgram::run(const Buffers& buffers) {
  const Context::Scope scope(device_.context());
  follow_buffers(buffers);
  try {
    enqueue(buffers);
  } catch (const Error&) {
    // What did start must not touch the caller's memory later.
    cudaStreamSynchronize(device_.stream());
    throw;
  }
  check(cudaStreamSynchronize(device_.stream()), "run the layers");
  require(fault_seen_ == 0, fault_message_);
}

}  // namespace kvant::core::cuda
