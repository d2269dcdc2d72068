#pragma once

#include "base/error.h"
#include "serialization/ini/ini_file.h"
#include "serialization/ini/words.h"
#include "tensor/shape.h"

namespace kvant::core::ini {

// A section's values by type. An empty value counts as left out, and errors name the key and line.
class Keys {
 public:
  explicit Keys(const Section& section) : section_(&section) {}

  const std::string& name() const { return section_->name; }
  bool has(std::string_view key) const;
  // Refuses any key that is not in one of these lists, whose keys stand between spaces.
  void allow_only(const Words& lists) const;

  // `parse(value)`, for a key that must be there.
  template <class Parse>
  auto read(std::string_view key, const Parse& parse) const {
    const Entry& entry = required(key);
    return within([&] { return parse(trimmed(entry.value)); }, key, " (line ", entry.line, ")");
  }

  std::string_view word(std::string_view key) const { return trimmed(required(key).value); }
  std::size_t choice(std::string_view key, const Words& known) const;
  bool truth(std::string_view key, bool fallback = false) const;
  float real(std::string_view key, float fallback) const;
  std::int64_t size(std::string_view key) const;  // positive
  // `count` positive sizes between commas; a single one stands for all.
  Ints sizes(std::string_view key, std::size_t count) const;
  // Axes of N:C:H:W between commas, from 1 to 3.
  Ints axes(std::string_view key) const;
  // The C, H and W of a shape. With `may_infer`, one of them may be -1.
  Ints sample_dims(std::string_view key, bool may_infer = false) const;

 private:
  const Entry& required(std::string_view key) const;

  const Section* section_;
};

Ints parse_integers(std::string_view list, char separator, std::int64_t lowest,
                    std::int64_t highest);

// "[name]", for messages.
std::string to_text(const Keys& keys);

}  // namespace kvant::core::ini
