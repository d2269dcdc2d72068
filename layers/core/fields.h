#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "tensor/shape.h"

namespace kvant::core {

// Visits a layer's attributes by name, to save them or to fill them in. Names and words are part of
// the file format. A field that a file lacks keeps its default, so a layer can gain fields.
class Fields {
 public:
  using Words = std::initializer_list<std::string_view>;

  virtual ~Fields() = default;
  virtual void operator()(std::string_view name, bool& value) = 0;
  virtual void operator()(std::string_view name, std::int64_t& value) = 0;
  virtual void operator()(std::string_view name, float& value) = 0;
  virtual void operator()(std::string_view name, Ints& values) = 0;
  virtual void operator()(std::string_view name, std::vector<float>& values) = 0;
  virtual void operator()(std::string_view name, std::string& value) = 0;
  // `index` picks one of `words`.
  virtual void word(std::string_view name, int& index, Words words) = 0;

  // `words` names the enumerators, in order.
  template <class Enum>
  void choice(std::string_view name, Enum& value, Words words) {
    int index = static_cast<int>(value);
    word(name, index, words);
    value = static_cast<Enum>(index);
  }
};

}  // namespace kvant::core
