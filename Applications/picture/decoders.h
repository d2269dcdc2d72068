/* One decoder for each format, behind picture.h. */
#ifndef PICTURE_DECODERS_H
#define PICTURE_DECODERS_H

#include <stddef.h>

/* A picture as its file stores it. The caller frees `rgba`, after a failure too. */
struct stored_picture {
  unsigned char* rgba;
  size_t width;
  size_t height;
  int orientation; /* Exif's, or 0 */
};

extern const char picture_is_damaged[];

/* These return NULL, or what is wrong. */
const char* picture_read_bmp(const unsigned char* file, size_t size, struct stored_picture* to);
const char* picture_read_jpeg(const unsigned char* file, size_t size, struct stored_picture* to);
const char* picture_read_png(const unsigned char* file, size_t size, struct stored_picture* to);
const char* picture_read_webp(const unsigned char* file, size_t size, struct stored_picture* to);

/* Sets the sides, if they are within the limit. The second also allocates the pixels. */
const char* picture_set_size(struct stored_picture* picture, size_t width, size_t height);
const char* picture_allocate(struct stored_picture* picture, size_t width, size_t height);

/* From Exif data, with or without the mark that precedes it in a JPEG. 0 if it gives none. */
int picture_orientation(const unsigned char* exif, size_t size);

#endif
