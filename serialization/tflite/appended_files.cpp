#include "serialization/tflite/appended_files.h"

#include "serialization/enabled_formats.h"

#ifdef KVANT_WITH_MINIZIP

#include <minizip/unzip.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/memory_budget.h"

namespace kvant::core::tflite {
namespace {

struct MemoryStream {
  std::span<const std::byte> bytes;
  std::uint64_t place = 0;
};

MemoryStream& stream_at(voidpf stream) { return *static_cast<MemoryStream*>(stream); }

zlib_filefunc64_def memory_functions(MemoryStream& memory) {
  zlib_filefunc64_def functions{};
  functions.opaque = &memory;
  functions.zopen64_file = [](voidpf opaque, const void*, int) { return opaque; };
  functions.zread_file = [](voidpf, voidpf stream, void* to, uLong size) {
    MemoryStream& from = stream_at(stream);
    size = static_cast<uLong>(std::min<std::uint64_t>(size, from.bytes.size() - from.place));
    std::memcpy(to, from.bytes.data() + from.place, size);
    from.place += size;
    return size;
  };
  functions.ztell64_file = [](voidpf, voidpf stream) -> ZPOS64_T {
    return stream_at(stream).place;
  };
  functions.zseek64_file = [](voidpf, voidpf stream, ZPOS64_T place, int origin) -> long {
    MemoryStream& in = stream_at(stream);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) place += in.place;
    if (origin == ZLIB_FILEFUNC_SEEK_END) place += in.bytes.size();
    if (place > in.bytes.size()) return -1;
    in.place = place;
    return 0;
  };
  functions.zclose_file = functions.zerror_file = [](voidpf, voidpf) { return 0; };
  return functions;
}

void check_zip(bool holds) {
  if (!holds) fail(Fault::bad_file, "the zip archive of files at its end is damaged");
}

}  // namespace

std::map<std::string, std::string> read_appended_files(const Bytes& file) {
  MemoryStream memory{file.span()};
  zlib_filefunc64_def functions = memory_functions(memory);
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen2_64("model", &functions), unzClose);
  std::map<std::string, std::string> files;
  unz_global_info64 archive{};
  if (!zip || unzGetGlobalInfo64(zip.get(), &archive) != UNZ_OK) return files;
  std::uint64_t room = max_appended_bytes;
  for (std::uint64_t i = 0; i < archive.number_entry; ++i) {
    unz_file_info64 info{};
    char name[256] = {};
    check_zip((i == 0 ? unzGoToFirstFile : unzGoToNextFile)(zip.get()) == UNZ_OK &&
              unzGetCurrentFileInfo64(zip.get(), &info, name, sizeof name - 1, nullptr, 0, nullptr,
                                      0) == UNZ_OK);
    const std::uint64_t cost = std::max(info.uncompressed_size, info.compressed_size);
    if (cost > room) {
      fail(Fault::limit, "the files at its end hold over ", max_appended_bytes, " bytes");
    }
    room -= cost;
    check_budget(static_cast<std::int64_t>(max_appended_bytes - room));
    std::string& content = files[name];
    content.resize(info.uncompressed_size);
    const auto size = static_cast<int>(content.size());
    check_zip(unzOpenCurrentFile(zip.get()) == UNZ_OK &&
              unzReadCurrentFile(zip.get(), content.data(), size) == size &&
              unzCloseCurrentFile(zip.get()) == UNZ_OK);
  }
  return files;
}

}  // namespace kvant::core::tflite

#else

namespace kvant::core::tflite {

std::map<std::string, std::string> read_appended_files(const Bytes& /*file*/) { return {}; }

}  // namespace kvant::core::tflite

#endif
