#pragma once

#include "serialization/open_file.h"

// Who may use a file that is being replaced.
namespace kvant::core {

// Fails if this user may not write the file, or if its owner may not, which binds root too. A
// rename or an unlink would ask only the folder.
void refuse_read_only(const std::string& path, const struct stat& facts);

// Gives `file` the owner, group, mode and ACL of the file at `path`, as far as this user may and
// the file system can. What cannot be kept gives no other user more access.
void copy_permissions(const std::string& path, const struct stat& facts, const OpenFile& file);

}  // namespace kvant::core
