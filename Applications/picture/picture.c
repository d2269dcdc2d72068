#include "picture.h"

#include <errno.h>
#include <libexif/exif-data.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decoders.h"

enum { most_pixels = 1 << 27, most_file_bytes = 1 << 29 };

const char picture_is_damaged[] = "the picture is damaged or cut off, or of a rare kind";

typedef const char* (*picture_decoder)(const unsigned char*, size_t, struct stored_picture*);

static int has_mark(const unsigned char* file, size_t size, size_t at, const char* mark) {
  return size >= at + strlen(mark) && memcmp(file + at, mark, strlen(mark)) == 0;
}

static picture_decoder decoder_for(const unsigned char* file, size_t size) {
  if (has_mark(file, size, 0, "\xff\xd8\xff")) return picture_read_jpeg;
  if (has_mark(file, size, 0, "\x89PNG")) return picture_read_png;
  if (has_mark(file, size, 0, "RIFF") && has_mark(file, size, 8, "WEBP")) return picture_read_webp;
  return has_mark(file, size, 0, "BM") ? picture_read_bmp : NULL;
}

const char* picture_set_size(struct stored_picture* picture, size_t width, size_t height) {
  if (width == 0 || height == 0) return picture_is_damaged;
  if (width > most_pixels / height) return "the picture has over 2^27 pixels";
  picture->width = width;
  picture->height = height;
  return NULL;
}

const char* picture_allocate(struct stored_picture* picture, size_t width, size_t height) {
  const char* fault = picture_set_size(picture, width, height);
  if (fault != NULL) return fault;
  picture->rgba = malloc(width * height * 4);
  return picture->rgba != NULL ? NULL : "out of memory";
}

int picture_orientation(const unsigned char* exif, size_t size) {
  /* libexif wants a JPEG's segment, with its mark and its limit. */
  enum { mark_bytes = 6, most_bytes = 0xfff0 };
  unsigned char segment[mark_bytes + most_bytes] = "Exif";
  const size_t skipped = size >= mark_bytes && has_mark(exif, size, 0, "Exif") ? mark_bytes : 0;
  const size_t kept = size - skipped < most_bytes ? size - skipped : most_bytes;
  memcpy(segment + mark_bytes, exif + skipped, kept);
  ExifData* data = exif_data_new_from_data(segment, mark_bytes + kept);
  if (data == NULL) return 0;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  const int orientation = entry != NULL && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                              ? exif_get_short(entry->data, exif_data_get_byte_order(data))
                              : 0;
  exif_data_unref(data);
  return orientation;
}

/* Orientations 2 to 8 are the ways to mirror and turn a rectangle. */
static const char* lay_upright_on_white(const struct stored_picture* stored,
                                        struct picture* picture) {
  const int orientation = stored->orientation <= 8 ? stored->orientation : 1;
  const int swaps_axes = orientation >= 5;
  const int mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const int mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  picture->width = (int)(swaps_axes ? stored->height : stored->width);
  picture->height = (int)(swaps_axes ? stored->width : stored->height);
  picture->bytes = stored->width * stored->height * 3;
  unsigned char* to = picture->pixels = malloc(picture->bytes);
  if (to == NULL) return "out of memory";
  for (int y = 0; y < picture->height; ++y) {
    for (int x = 0; x < picture->width; ++x, to += 3) {
      size_t column = swaps_axes ? y : x;
      size_t row = swaps_axes ? x : y;
      if (mirrors_x) column = stored->width - 1 - column;
      if (mirrors_y) row = stored->height - 1 - row;
      const unsigned char* from = stored->rgba + (row * stored->width + column) * 4;
      if (from[3] == 255) {
        memcpy(to, from, 3);
      } else {
        for (int i = 0; i < 3; ++i) to[i] = 255 - ((255 - from[i]) * from[3] + 127) / 255;
      }
    }
  }
  return NULL;
}

int picture_is_recognised(const void* file, size_t size) { return decoder_for(file, size) != NULL; }

const char* picture_decode(const void* file, size_t size, struct picture* picture) {
  const picture_decoder decode = decoder_for(file, size);
  if (decode == NULL) return "it is not a JPEG, PNG, WebP or BMP picture";
  if (size > most_file_bytes) return "the picture's file has over 512 MiB";
  struct stored_picture stored = {0};
  const char* fault = decode(file, size, &stored);
  if (fault == NULL) fault = lay_upright_on_white(&stored, picture);
  free(stored.rgba);
  return fault;
}

const char* picture_load(const char* path, struct picture* picture) {
  FILE* stream = fopen(path, "rb");
  if (stream == NULL) return strerror(errno);
  const long size = fseek(stream, 0, SEEK_END) == 0 ? ftell(stream) : -1;
  void* file = size >= 0 && size <= most_file_bytes ? malloc(size + 1) : NULL;
  const int is_read = file != NULL && fseek(stream, 0, SEEK_SET) == 0 &&
                      fread(file, 1, size, stream) == (size_t)size;
  const char* fault = is_read ? picture_decode(file, size, picture)
                              : "it cannot be read as a file of up to 512 MiB";
  free(file);
  fclose(stream);
  return fault;
}
