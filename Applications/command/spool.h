#pragma once

#include <functional>
#include <memory>

#include "serialization/open_file.h"

namespace kvant::core::command {

// Bytes that are kept for later, in bounded memory: the older ones go to a file with no name.
class Spool {
 public:
  // That file is made in `folder`; if that is empty, in the system's temporary one.
  explicit Spool(std::string folder) : folder_(std::move(folder)) {}

  void append(std::string_view bytes);
  // Gives all of them in order, in parts.
  void replay(const std::function<void(std::string_view)>& take) const;

 private:
  void spill();

  std::string folder_;
  std::unique_ptr<OpenFile> older_;
  std::string newest_;
};

}  // namespace kvant::core::command
