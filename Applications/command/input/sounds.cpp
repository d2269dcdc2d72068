#include "Applications/command/input/sounds.h"

#include <algorithm>
#include <cstdlib>

#include "Applications/command/input/sound_file.h"
#include "Applications/command/report.h"
#include "graph/declared_dims.h"
#include "serialization/ini/words.h"
#include "tensor/elements.h"

namespace kvant::core::command {
namespace {

// -1: there is no such axis.
struct SoundAxes {
  int time = -1;
  int channels = -1;
};

// Time is the axis that is too long for channels, or else the last dynamic one. Of the others, the
// first may be a batch, and one may hold channels.
SoundAxes sound_axes(const Port& port) {
  constexpr std::int64_t most_channels = 8;
  const Ints& dims = port.dims;
  const int rank = static_cast<int>(dims.size());
  SoundAxes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (dims[axis] == dynamic_size || dims[axis] > most_channels) axes.time = axis;
  }
  bool fits = axes.time >= 0;
  for (int axis = 0; fits && axis < rank; ++axis) {
    const bool is_dynamic = dims[axis] == dynamic_size;
    if (axis == axes.time || dims[axis] == 1 || (axis == 0 && is_dynamic)) continue;
    // Beside a fixed length, a dynamic axis more likely counts frames of features.
    fits = axes.channels < 0 && dims[axis] <= most_channels && (axis > 0 || rank == 2) &&
           (!is_dynamic || dims[axes.time] == dynamic_size);
    axes.channels = axis;
  }
  require(fits, "it is a sound, but input ", quote(port.name), " has the shape ",
          declared_dims_text(dims, port.dim_names),
          "; expected samples, as in [batch, samples] or [batch, channels, samples]");
  return axes;
}

// 0 if it gives none.
int rate_in_metadata(const Graph& graph) {
  for (const auto& [key, content] : graph.metadata) {
    const std::string lower = ini::lowercase(key);
    if (lower != "sample_rate" && lower != "sampling_rate" && lower != "samplerate") continue;
    return static_cast<int>(std::clamp(std::strtol(content.c_str(), nullptr, 10), 0L, 1L << 30));
  }
  return 0;
}

Tensor in_sample_type(const Tensor& floats, const Value& input, const Port& port) {
  if (input.dtype == DType::float32) return floats;
  if (input.quant) return quantize(floats, input.dtype, input.quant).codes();
  if (input.dtype == DType::int16) {
    return quantize(floats, DType::int16, QuantParams::per_tensor(0x1p-15F, 0)).codes();
  }
  require(is_float(input.dtype), "it is a sound, but input ", quote(port.name), " is ", input.dtype,
          "; expected floats, quantized floats or int16");
  Tensor converted(input.dtype, floats.shape());
  for (std::int64_t i = 0, count = floats.count(); i < count; ++i) {
    store_float(input.dtype, converted.data(), i, floats.data<float>()[i]);
  }
  return converted;
}

}  // namespace

Options SoundArguments::options() {
  return {{"--rate", &rate_,
           "The sample rate that the model expects, which sound files must have; by default, the "
           "one in its metadata",
           "HZ"}};
}

bool SoundArguments::recognises(const Bytes& file) { return looks_like_sound(file); }

void SoundArguments::check_rate(int rate, const Graph& graph) const {
  if (const int wanted = rate_ > 0 ? rate_ : rate_in_metadata(graph)) {
    require(rate == wanted, "its rate is ", rate, " Hz, but the model expects ", wanted,
            " Hz; resample it, as with 'sox IN -r ", wanted, " OUT'");
    return;
  }
  if (first_rate_ == 0) {
    first_rate_ = rate;
    warn("the model states no sample rate, so the sound goes in at its own ", rate,
         " Hz; --rate checks it");
  }
  require(rate == first_rate_, "its rate is ", rate, " Hz, but an earlier file has ", first_rate_,
          " Hz");
}

Tensor SoundArguments::tensor_for(const Bytes& file, const Graph& graph, const Port& port) const {
  const SoundAxes axes = sound_axes(port);
  const Sound sound = decode_sound(file);
  const std::int64_t channels = axes.channels < 0 ? 1 : port.dims[axes.channels];
  require(channels == dynamic_size || channels == sound.channels, "it has ", sound.channels,
          " channel(s), but input ", quote(port.name), " takes ", channels,
          "; mix it, as with 'sox IN -c ", channels, " OUT'");
  check_rate(sound.rate, graph);

  const std::int64_t length = std::ssize(sound.samples) / sound.channels;
  Ints dims = port.dims;
  if (axes.channels >= 0) dims[axes.channels] = sound.channels;
  if (dims[axes.time] == dynamic_size) dims[axes.time] = length;
  std::replace(dims.begin(), dims.end(), dynamic_size, std::int64_t{1});
  const std::int64_t window = dims[axes.time];
  dims[0] *= round_up(length, window) / window;

  const Tensor floats(DType::float32, dims);
  if (axes.channels < 0 || axes.channels > axes.time) {
    std::copy(sound.samples.begin(), sound.samples.end(), floats.data<float>());
  } else {
    for (std::int64_t i = 0; i < std::ssize(sound.samples); ++i) {
      const std::int64_t time = i / sound.channels;
      const std::int64_t row = time / window * sound.channels + i % sound.channels;
      floats.data<float>()[row * window + time % window] = sound.samples[i];
    }
  }
  return in_sample_type(floats, graph[port.value], port);
}

}  // namespace kvant::core::command
