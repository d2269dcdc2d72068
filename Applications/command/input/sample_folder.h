#pragma once

#include <string>
#include <vector>

namespace kvant::core::command {

// `path` itself; or, for a folder, the arrays, pictures and sounds in it and below it, through
// links too, in the order of their names. Warns of what it leaves out, except for hidden files.
std::vector<std::string> sample_paths(const std::string& path);

}  // namespace kvant::core::command
