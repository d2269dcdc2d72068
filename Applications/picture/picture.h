/* Decodes JPEG, PNG, WebP and BMP files, for the command and the example apps. */
#ifndef PICTURE_H
#define PICTURE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Red, green and blue bytes, row by row from the top, with no padding. Release them with `free`. */
struct picture {
  unsigned char* pixels;
  size_t bytes;
  int width;
  int height;
};

/* By its first bytes alone. */
int picture_is_recognised(const void* file, size_t size);

/* These turn a picture upright, as its Exif data says, and lay what is transparent on white. They
 * return NULL, or what is wrong. */
const char* picture_decode(const void* file, size_t size, struct picture* picture);
const char* picture_load(const char* path, struct picture* picture);

#ifdef __cplusplus
}
#endif

#endif
