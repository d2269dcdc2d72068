#include "backends/cpu/gemm/pack_panels.h"

#include <cstring>

#include "backends/cpu/ops/transposing.h"

namespace kvant::core::cpu {
namespace {

// Pages come and go in steps of about this, which repay their system calls.
constexpr std::int64_t eviction_step = 1 << 20;
// Transposed weights up to this size are evicted only once all are packed.
constexpr std::int64_t largest_uncut = 8 << 20;

// Weights that are [columns, depth], or if transposed [depth, columns].
struct StoredMatrix {
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t bits;
  bool is_transposed;

  std::int64_t bytes(std::int64_t elements) const { return divide_up(elements * bits, 8); }
  // Room for the filters of one panel, where they do not lie in a row.
  std::vector<std::uint8_t> panel_buffer(const std::vector<Panel>& panels) const {
    std::int64_t widest = 0;
    for (const Panel& panel : panels) widest = max(widest, panel.columns);
    return std::vector<std::uint8_t>(is_transposed ? bytes(widest * depth) + read_slack : 0);
  }
};

Restore restore_from(const StoredMatrix& matrix, const std::vector<Panel>& panels,
                     const PanelCodec& codec, const Bytes& packed) {
  return [=, unpack = codec.unpack, vector_bytes = codec.vector_bytes](std::byte* weights) {
    std::vector<std::uint8_t> buffer = matrix.panel_buffer(panels);
    for (const Panel& panel : panels) {
      const std::byte* from = packed.data() + panel.vectors_before * vector_bytes;
      if (!matrix.is_transposed) {
        std::byte* to = weights + matrix.bytes(panel.first * matrix.depth);
        unpack(panel, from, reinterpret_cast<std::uint8_t*>(to));
        continue;
      }
      unpack(panel, from, buffer.data());
      transpose_matrix({buffer.data(), matrix.bytes(matrix.depth),
                        weights + matrix.bytes(panel.first), matrix.bytes(matrix.columns),
                        matrix.depth, panel.columns, matrix.bytes(1)});
    }
  };
}

// Some neighbouring columns of transposed weights, as [depth, columns].
struct ColumnStrip {
  std::int64_t first = 0;
  std::int64_t columns = 0;
  Bytes copy;
};

// Every page of transposed weights has a part in every panel, so none could go before the end. They
// are first moved into strips, which can go one by one. While they are filled, each wastes up to a
// huge page; afterwards one is in memory twice. So their number is a square root.
std::vector<ColumnStrip> reserve_strips(const StoredMatrix& matrix,
                                        const std::vector<Panel>& panels) {
  const std::int64_t size = matrix.bytes(matrix.columns * matrix.depth);
  std::int64_t count = 1;
  while (count * count * std::int64_t{huge_page} < size && count < std::ssize(panels)) ++count;
  std::vector<ColumnStrip> strips;
  strips.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t first = panels[std::ssize(panels) * i / count].first;
    const Panel& last = panels[std::ssize(panels) * (i + 1) / count - 1];
    const std::int64_t columns = last.first + last.columns - first;
    strips.push_back({first, columns, Bytes::reserve(matrix.bytes(columns * matrix.depth))});
  }
  return strips;
}

void move_to_strips(const StoredMatrix& matrix, Lease& source,
                    const std::vector<ColumnStrip>& strips) {
  const std::int64_t line = matrix.bytes(matrix.columns);
  const std::int64_t step = divide_up(4 * eviction_step, line);
  for (std::int64_t first = 0; first < matrix.depth; first += step) {
    const std::int64_t end = min(first + step, matrix.depth);
    for (const ColumnStrip& strip : strips) {
      const std::int64_t width = matrix.bytes(strip.columns);
      const std::byte* from = source.data() + matrix.bytes(strip.first);
      std::byte* to = strip.copy.data();
      prefault(to + first * width, (end - first) * width);
      for (std::int64_t k = first; k < end; ++k)
        std::memcpy(to + k * width, from + k * line, width);
    }
    source.evict_before(end * line);
  }
}

}  // namespace

void pack_panels(const Filters& filters, const std::vector<Panel>& panels, const PanelCodec& codec,
                 const Bytes& packed) {
  const bool is_transposed =
      filters.view == FilterView{.is_transposed = true} && !is_4_bit(filters.source.dtype());
  const bool reads_source = is_transposed || filters.view.is_as_stored();
  const Tensor weights = reads_source ? filters.source : filters.read().codes();
  const std::int64_t columns = panels.back().first + panels.back().columns;
  const StoredMatrix matrix{columns, weights.count() / columns, bits_of(weights.dtype()),
                            is_transposed};
  std::vector<std::uint8_t> buffer = matrix.panel_buffer(panels);

  Lease source(weights.bytes());
  // The spare half of a last byte is not packed.
  const bool evicts = source.may_evict() && weights.count() * matrix.bits % 8 == 0;
  std::vector<ColumnStrip> strips;
  if (evicts && is_transposed && weights.bytes().size() > largest_uncut)
    strips = reserve_strips(matrix, panels);
  if (evicts) source.begin_eviction(restore_from(matrix, panels, codec, packed));
  if (!strips.empty()) move_to_strips(matrix, source, strips);

  auto gather = [&, strip = strips.begin()](const Panel& panel) mutable {
    const std::byte* from = source.data() + matrix.bytes(panel.first);
    std::int64_t width = columns;
    if (!strips.empty()) {
      if (panel.first == strip->first + strip->columns) (strip++)->copy = {};
      from = strip->copy.data() + matrix.bytes(panel.first - strip->first);
      width = strip->columns;
    }
    transpose_matrix({from, matrix.bytes(width), buffer.data(), matrix.bytes(matrix.depth),
                      panel.columns, matrix.depth, matrix.bytes(1)});
    return buffer.data();
  };
  const auto* rows = reinterpret_cast<const std::uint8_t*>(source.data());
  std::int64_t faulted = 0;
  for (const Panel& panel : panels) {
    const std::int64_t read = matrix.bytes(panel.first * matrix.depth);
    const std::int64_t written = panel.vectors_before * codec.vector_bytes;
    if (const std::int64_t end = written + panel.vectors * codec.vector_bytes; end > faulted) {
      if (!is_transposed) source.evict_before(read);
      faulted = clamped(written + eviction_step, end, static_cast<std::int64_t>(packed.size()));
      prefault(packed.data() + written, faulted - written);
    }
    codec.pack(panel, is_transposed ? gather(panel) : rows + read, packed.data() + written);
  }
  source.evict_before(weights.bytes().size());
}

}  // namespace kvant::core::cpu
