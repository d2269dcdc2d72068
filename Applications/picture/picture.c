#include "picture.h"

#include <errno.h>
#include <stb_image.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_pixels = 1 << 27, most_file_bytes = 1 << 29 };

/* stb reads zeros past the end of a file, so we note when it gets there. */
struct source {
  const unsigned char* next;
  size_t left;
  int ran_out;
};

static int read_source(void* user, char* data, int size) {
  struct source* source = user;
  const size_t count = (size_t)size < source->left ? (size_t)size : source->left;
  if (count == 0 && size > 0) source->ran_out = 1;
  if (data != NULL) memcpy(data, source->next, count);
  source->next += count;
  source->left -= count;
  return (int)count;
}

static void skip_source(void* user, int size) { read_source(user, NULL, size); }

static int source_is_over(void* user) { return ((struct source*)user)->left == 0; }

static int starts_with(const void* file, size_t size, const char* mark) {
  return size >= strlen(mark) && memcmp(file, mark, strlen(mark)) == 0;
}

static size_t number_at(const unsigned char* bytes, int size, int big_endian) {
  size_t number = 0;
  for (int i = 0; i < size; ++i) number = number << 8 | bytes[big_endian ? i : size - 1 - i];
  return number;
}

/* Exif data is a TIFF directory of 12-byte entries. */
static size_t orientation_in_tiff(const unsigned char* tiff, size_t size) {
  const int big_endian = tiff[0] == 'M';
  size_t at = number_at(tiff + 4, 4, big_endian);
  if (at > size - 2) return 1;
  size_t entries = number_at(tiff + at, 2, big_endian);
  for (at += 2; entries > 0 && at + 12 <= size; at += 12, --entries) {
    if (number_at(tiff + at, 2, big_endian) == 0x112)
      return number_at(tiff + at + 8, 2, big_endian);
  }
  return 1;
}

/* 1 is upright; 2 to 8 are the other ways to mirror and turn a rectangle. */
static size_t orientation_of(const unsigned char* file, size_t size) {
  if (file[0] != 0xff) return 1;
  for (size_t at = 2; at + 18 <= size && file[at] == 0xff && file[at + 1] >= 0xe0;) {
    const size_t end = at + 2 + number_at(file + at + 2, 2, 1);
    if (end >= at + 18 && end <= size && memcmp(file + at + 4, "Exif\0", 6) == 0) {
      return orientation_in_tiff(file + at + 10, end - at - 10);
    }
    at = end;
  }
  return 1;
}

static const char* turn_upright(struct picture* picture, size_t orientation) {
  if (orientation < 2 || orientation > 8) return NULL;
  const struct picture stored = *picture;
  const int swaps_axes = orientation >= 5;
  const int mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const int mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  picture->width = swaps_axes ? stored.height : stored.width;
  picture->height = swaps_axes ? stored.width : stored.height;
  unsigned char* to = picture->pixels = malloc(stored.bytes);
  for (int y = 0; to != NULL && y < picture->height; ++y) {
    for (int x = 0; x < picture->width; ++x, to += 3) {
      size_t column = swaps_axes ? y : x;
      size_t row = swaps_axes ? x : y;
      if (mirrors_x) column = stored.width - 1 - column;
      if (mirrors_y) row = stored.height - 1 - row;
      memcpy(to, stored.pixels + (row * stored.width + column) * 3, 3);
    }
  }
  free(stored.pixels);
  return to != NULL ? NULL : "out of memory";
}

int picture_is_recognised(const void* file, size_t size) {
  return starts_with(file, size, "\xff\xd8\xff") || starts_with(file, size, "\x89PNG") ||
         starts_with(file, size, "BM");
}

const char* picture_decode(const void* file, size_t size, struct picture* picture) {
  static const stbi_io_callbacks callbacks = {read_source, skip_source, source_is_over};
  static const char* const damaged = "the picture is damaged or cut off, or of a rare kind";
  if (!picture_is_recognised(file, size)) return "it is not a JPEG, PNG or BMP picture";
  int width = 0;
  int height = 0;
  if (size > most_file_bytes) return "the picture's file has over 512 MiB";
  if (!stbi_info_from_memory(file, (int)size, &width, &height, NULL)) return damaged;
  if (llabs((long long)width * height) > most_pixels) return "the picture has over 2^27 pixels";
  struct source source = {file, size, 0};
  picture->pixels =
      stbi_load_from_callbacks(&callbacks, &source, &picture->width, &picture->height, NULL, 3);
  if (picture->pixels == NULL || source.ran_out || width == 0 || height == 0) {
    free(picture->pixels);
    picture->pixels = NULL;
    return damaged;
  }
  picture->bytes = (size_t)picture->width * picture->height * 3;
  return turn_upright(picture, orientation_of(file, size));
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
