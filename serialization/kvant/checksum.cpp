#include "serialization/kvant/checksum.h"

#include <xxhash.h>

#include <new>

namespace kvant::core {

std::string checksum(const ByteSpans& pieces) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_64bits_reset(state.get());
  for (const auto piece : pieces) XXH3_64bits_update(state.get(), piece.data(), piece.size());
  std::uint64_t hash = XXH3_64bits_digest(state.get());
  std::string digits(checksum_digits, '0');
  for (std::size_t at = checksum_digits; at-- > 0; hash >>= 4) {
    digits[at] = "0123456789abcdef"[hash & 15];
  }
  return digits;
}

}  // namespace kvant::core
