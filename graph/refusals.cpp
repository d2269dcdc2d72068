#include "graph/refusals.h"

#include "base/error.h"

namespace kvant::core {

void Refusals::add(const std::string& what, const std::string& place) {
  Places& places = places_[what];
  if (places.count++ == 0) places.first = place;
}

void Refusals::fail_if_any() const {
  if (places_.empty()) return;
  constexpr std::size_t most_shown = 200;
  std::string list;
  std::size_t shown = 0;
  for (const auto& [what, places] : places_) {
    if (++shown > most_shown) break;
    list += text("\n  ", what);
    if (places.first.empty()) continue;
    list += text(", in ", places.first);
    if (places.count > 1) list += text(" and ", places.count - 1, " more");
  }
  if (shown > most_shown) list += text("\n  and ", places_.size() - most_shown, " more");
  fail(Fault::unsupported, "it needs what Kvant does not support:", list);
}

}  // namespace kvant::core
