#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

#include "decoders.h"

/* stb reads zeros past the end of a file, so we note when it gets there. */
struct bmp_source {
  const unsigned char* next;
  size_t left;
  int ran_out;
};

static int read_bmp_bytes(void* user, char* data, int size) {
  struct bmp_source* source = user;
  const size_t count = (size_t)size < source->left ? (size_t)size : source->left;
  if (count == 0 && size > 0) source->ran_out = 1;
  if (data != NULL) memcpy(data, source->next, count);
  source->next += count;
  source->left -= count;
  return (int)count;
}

static void skip_bmp_bytes(void* user, int size) { read_bmp_bytes(user, NULL, size); }

static int bmp_is_over(void* user) { return ((struct bmp_source*)user)->left == 0; }

const char* picture_read_bmp(const unsigned char* file, size_t size, struct stored_picture* to) {
  static const stbi_io_callbacks callbacks = {read_bmp_bytes, skip_bmp_bytes, bmp_is_over};
  int width = 0;
  int height = 0; /* negative if the top row comes first */
  if (!stbi_info_from_memory(file, (int)size, &width, &height, NULL)) return picture_is_damaged;
  const char* fault = picture_set_size(to, (size_t)width, (size_t)llabs(height));
  if (fault != NULL) return fault;
  struct bmp_source source = {file, size, 0};
  to->rgba = stbi_load_from_callbacks(&callbacks, &source, &width, &height, NULL, 4);
  const int is_whole = to->rgba != NULL && !source.ran_out && (size_t)width == to->width &&
                       (size_t)height == to->height;
  return is_whole ? NULL : picture_is_damaged;
}
