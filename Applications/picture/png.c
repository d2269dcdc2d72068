#include <png.h>
#include <string.h>

#include "decoders.h"

struct png_source {
  const unsigned char* next;
  size_t left;
};

static void read_png_bytes(png_structp png, png_bytep data, size_t size) {
  struct png_source* source = png_get_io_ptr(png);
  if (size > source->left) png_error(png, "cut off");
  memcpy(data, source->next, size);
  source->next += size;
  source->left -= size;
}

/* libpng's own handlers print. */
static void leave_png(png_structp png, png_const_charp message) {
  (void)message;
  png_longjmp(png, 1);
}

static void ignore_png_warning(png_structp png, png_const_charp message) {
  (void)png;
  (void)message;
}

static const char* decode_png(png_structp png, png_infop info, struct stored_picture* to) {
  if (setjmp(png_jmpbuf(png)) != 0) return picture_is_damaged;
  /* Models are trained on the stored values, so gamma and profiles are skipped, as is text. */
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
  png_read_info(png, info);
  const char* fault =
      picture_allocate(to, png_get_image_width(png, info), png_get_image_height(png, info));
  if (fault != NULL) return fault;
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 255, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  for (size_t row = 0; row < passes * to->height; ++row) {
    png_read_row(png, to->rgba + row % to->height * to->width * 4, NULL);
  }
  png_read_end(png, info);
  png_bytep exif = NULL;
  png_uint_32 size = 0;
  if (png_get_eXIf_1(png, info, &size, &exif)) to->orientation = picture_orientation(exif, size);
  return NULL;
}

const char* picture_read_png(const unsigned char* file, size_t size, struct stored_picture* to) {
  struct png_source source = {file, size};
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, leave_png, ignore_png_warning);
  png_infop info = png_create_info_struct(png);
  png_set_read_fn(png, &source, read_png_bytes);
  const char* fault = info != NULL ? decode_png(png, info, to) : "out of memory";
  png_destroy_read_struct(&png, &info, NULL);
  return fault;
}
