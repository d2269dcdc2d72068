#include "Applications/command/input/sound_file.h"

#ifdef KVANT_WITH_SOUND
#include <sndfile.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "serialization/files.h"

namespace kvant::core::command {

bool looks_like_sound(const Bytes& file) {
  const std::string_view start = as_text(file.span());
  if (start.size() < 12) return false;
  for (const std::string_view mark : {"fLaC", "OggS", "FORM", "caff", ".snd", "ID3"}) {
    if (start.starts_with(mark)) return true;
  }
  const bool is_mp3_frame = start[0] == '\xff' && (start[1] & 0xe6) == 0xe2;
  return is_mp3_frame || start.substr(8, 4) == "WAVE";
}

#ifdef KVANT_WITH_SOUND
namespace {

struct SoundSource {
  const std::byte* data;
  sf_count_t size;
  sf_count_t place = 0;
};

SoundSource& source_at(void* user) { return *static_cast<SoundSource*>(user); }

SF_VIRTUAL_IO sound_source_functions() {
  SF_VIRTUAL_IO functions{};
  functions.get_filelen = [](void* user) { return source_at(user).size; };
  functions.tell = [](void* user) { return source_at(user).place; };
  functions.seek = [](sf_count_t offset, int origin, void* user) {
    SoundSource& source = source_at(user);
    const sf_count_t from = origin == SEEK_SET   ? 0
                            : origin == SEEK_CUR ? source.place
                                                 : source.size;
    return source.place = from + std::clamp(offset, -from, source.size - from);
  };
  functions.read = [](void* to, sf_count_t count, void* user) {
    SoundSource& source = source_at(user);
    count = std::clamp<sf_count_t>(count, 0, source.size - source.place);
    std::memcpy(to, source.data + source.place, count);
    source.place += count;
    return count;
  };
  return functions;
}

}  // namespace

Sound decode_sound(const Bytes& file) {
  constexpr std::size_t most_samples = std::size_t{1} << 28;
  SoundSource source{file.data(), static_cast<sf_count_t>(file.size())};
  SF_VIRTUAL_IO functions = sound_source_functions();
  SF_INFO facts{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> stream(
      sf_open_virtual(&functions, SFM_READ, &facts, &source), sf_close);
  const auto check = [&] {
    if (stream && sf_error(stream.get()) == SF_ERR_NO_ERROR) return;
    fail(Fault::bad_file, "the sound cannot be read: ", printable(sf_strerror(stream.get())));
  };
  check();
  Sound sound{facts.samplerate, facts.channels};
  std::vector<float> part(std::size_t{4096} * sound.channels);
  for (sf_count_t count = 1; count > 0;) {
    count = sf_read_float(stream.get(), part.data(), std::ssize(part));
    check();
    sound.samples.insert(sound.samples.end(), part.data(), part.data() + count);
    if (sound.samples.size() > most_samples) fail(Fault::limit, "it has over 2^28 samples");
  }
  // Other formats only estimate their length, or leave it open while they are recorded.
  const bool has_length =
      (facts.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC && facts.frames != SF_COUNT_MAX;
  if (has_length && std::ssize(sound.samples) / sound.channels < facts.frames) {
    fail(Fault::bad_file, "the sound is cut off");
  }
  if (sound.samples.empty()) fail(Fault::bad_file, "the sound has no samples");
  // Lossy codecs overshoot a little. Far more means integers that were saved as floats.
  for (const float sample : sound.samples) {
    if (std::fabs(sample) <= 8) continue;
    fail(Fault::bad_file, "it has the sample ", sample, "; expected -1 to 1");
  }
  return sound;
}

#else

Sound decode_sound(const Bytes& /*file*/) {
  fail(Fault::unsupported, "it is a sound file, and this kvant was built with -Dsound=disabled");
}

#endif

}  // namespace kvant::core::command
