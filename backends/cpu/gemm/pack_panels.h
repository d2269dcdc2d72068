#pragma once

#include "backends/cpu/gemm/problem.h"

// Packs weights so that they are in memory about once, even meanwhile: the source's pages are
// evicted (base/eviction.h) as the packed form's are filled.
namespace kvant::core::cpu {

// One layout of panels. `filters` is the panel's own columns, each with all its terms in a row.
struct PanelCodec {
  std::int64_t vector_bytes = 0;
  // Into zeroed memory. It must not throw.
  std::function<void(const Panel&, const std::uint8_t* filters, std::byte* packed)> pack;
  // Its inverse, a `Restore` for one panel. It lives as long as the weights do.
  std::function<void(const Panel&, const std::byte* packed, std::uint8_t* filters)> unpack;
};

// `packed` is reserved, and not touched yet.
void pack_panels(const Filters& filters, const std::vector<Panel>& panels, const PanelCodec& codec,
                 const Bytes& packed);

}  // namespace kvant::core::cpu
