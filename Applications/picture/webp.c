#include <webp/decode.h>
#include <webp/demux.h>

#include "decoders.h"

const char* picture_read_webp(const unsigned char* file, size_t size, struct stored_picture* to) {
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(file, size, &features) != VP8_STATUS_OK) return picture_is_damaged;
  if (features.has_animation) return "it is an animation; expected one picture";
  const char* fault = picture_allocate(to, features.width, features.height);
  if (fault != NULL) return fault;
  const size_t bytes = to->width * to->height * 4;
  if (WebPDecodeRGBAInto(file, size, to->rgba, bytes, features.width * 4) == NULL) {
    return picture_is_damaged;
  }
  const WebPData data = {file, size};
  WebPDemuxer* chunks = WebPDemux(&data);
  if (chunks == NULL) return picture_is_damaged;
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif)) {
    to->orientation = picture_orientation(exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
  }
  WebPDemuxDelete(chunks);
  return NULL;
}
