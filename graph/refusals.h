#pragma once

#include <map>
#include <string>

namespace kvant::core {

// Gathers all that a model needs and Kvant lacks, for one message.
class Refusals {
 public:
  void add(const std::string& what, const std::string& place = {});
  bool empty() const { return places_.empty(); }
  void fail_if_any() const;

 private:
  struct Places {
    std::string first;
    std::size_t count = 0;
  };

  std::map<std::string, Places> places_;
};

}  // namespace kvant::core
