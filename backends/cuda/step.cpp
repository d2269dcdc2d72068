#include "backends/cuda/step.h"

#include "backends/cuda/steps/describe.h"

namespace kvant::core::cuda {

Place StepBuilder::input(std::size_t index) {
  const Operand& operand = operands_.input(index);
  if (!operand.constant) return {Place::Kind::input, static_cast<std::int64_t>(index)};
  const auto copy = shared(operand, {UploadLayout::Form::as_stored}, [&] {
    return device_.upload(operand.constant_data(), operand.bytes());
  });
  return {.address = copy->data()};
}

StepBuilder::RealInput StepBuilder::real_input(std::size_t index) {
  if (!operands_.has_input(index)) return {};
  const Operand& operand = operands_.input(index);
  if (operand.quant.has_one_scale()) return {input(index), coding_of(operand)};
  const auto copy = shared(operand, {UploadLayout::Form::floats}, [&] {
    std::vector<float> floats(operand.count());
    operand.read_floats(operand.constant_data(), floats.data());
    return device_.upload(floats.data(), floats.size() * sizeof(float));
  });
  return {{.address = copy->data()}, {}};
}

Place StepBuilder::scratch(std::int64_t bytes) {
  const Place place{Place::Kind::scratch, step_.scratch_bytes};
  step_.scratch_bytes += round_up(bytes, byte_alignment);
  return place;
}

void StepBuilder::nest(const Operands& operands, const std::function<void(StepBuilder&)>& plan,
                       Place input, Place output) {
  StepBuilder inner(device_, weights_, operands, nullptr);
  inner.step_.scratch_bytes = step_.scratch_bytes;
  plan(inner);
  for (Launch& launch : inner.step_.launches) {
    for (Place& place : launch.places) {
      if (place.kind == Place::Kind::output) {
        place = output;
      } else if (place.kind == Place::Kind::input && place.index == 0) {
        place = input;
      }
    }
    step_.launches.push_back(std::move(launch));
  }
  step_.scratch_bytes = inner.step_.scratch_bytes;
  step_.uploads.insert(step_.uploads.end(), inner.step_.uploads.begin(), inner.step_.uploads.end());
}

const std::uint8_t* StepBuilder::fused_table() {
  if (table_ == nullptr) return nullptr;
  return static_cast<const std::uint8_t*>(upload(table_->data(), table_->bytes().size()));
}

void* StepBuilder::upload(const void* data, std::size_t size) {
  const auto copy = std::make_shared<const Bytes>(device_.upload(data, size));
  step_.uploads.push_back(copy);
  return copy->data();
}

}  // namespace kvant::core::cuda
