#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need <stdio.h> first, and then this order. */
#include <jpeglib.h>
/* */
#include <jerror.h>

#include "decoders.h"

struct jpeg_reading {
  struct jpeg_decompress_struct decoder;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  struct stored_picture* picture;
};

static void leave_jpeg(j_common_ptr decoder) {
  longjmp(((struct jpeg_reading*)decoder->client_data)->escape, 1);
}

/* libjpeg only warns of missing pixels, and paints them grey. These few warnings cost no pixel. */
static void judge_jpeg_warning(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const int is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) leave_jpeg(decoder);
}

/* Each scan of a few bytes is a pass over the whole picture. */
static void limit_jpeg_scans(j_common_ptr decoder) {
  if (((j_decompress_ptr)decoder)->input_scan_number > 500) leave_jpeg(decoder);
}

/* The source holds the whole file. XMP has the same marker as Exif. */
static boolean read_jpeg_app1(j_decompress_ptr decoder) {
  struct stored_picture* picture = ((struct jpeg_reading*)decoder->client_data)->picture;
  const unsigned char* segment = decoder->src->next_input_byte;
  const size_t left = decoder->src->bytes_in_buffer;
  const size_t size = left < 2 ? 0 : (size_t)segment[0] << 8 | segment[1];
  if (size < 2 || size > left) leave_jpeg((j_common_ptr)decoder);
  if (picture->orientation == 0 && size > 8 && memcmp(segment + 2, "Exif", 5) == 0) {
    picture->orientation = picture_orientation(segment + 2, size - 2);
  }
  decoder->src->skip_input_data(decoder, (long)size);
  return TRUE;
}

/* JPEG files hold the inks inverted, as Adobe's do. */
static void inks_to_rgba(unsigned char* pixel, size_t count) {
  for (; count > 0; --count, pixel += 4) {
    for (int i = 0; i < 3; ++i) pixel[i] = (pixel[i] * pixel[3] + 127) / 255;
    pixel[3] = 255;
  }
}

static const char* decode_jpeg(struct jpeg_reading* reading, const unsigned char* file,
                               size_t size) {
  if (setjmp(reading->escape) != 0) return picture_is_damaged;
  j_decompress_ptr decoder = &reading->decoder;
  struct stored_picture* to = reading->picture;
  jpeg_create_decompress(decoder);
  decoder->progress = &reading->progress;
  jpeg_mem_src(decoder, file, size);
  jpeg_set_marker_processor(decoder, JPEG_APP0 + 1, read_jpeg_app1);
  jpeg_read_header(decoder, TRUE);
  const char* fault = picture_allocate(to, decoder->image_width, decoder->image_height);
  if (fault != NULL) return fault;
  const int has_inks = decoder->out_color_space == JCS_CMYK;
  if (!has_inks) decoder->out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(decoder);
  while (decoder->output_scanline < decoder->output_height) {
    JSAMPROW row = to->rgba + decoder->output_scanline * to->width * 4;
    jpeg_read_scanlines(decoder, &row, 1);
  }
  jpeg_finish_decompress(decoder);
  if (has_inks) inks_to_rgba(to->rgba, to->width * to->height);
  return NULL;
}

const char* picture_read_jpeg(const unsigned char* file, size_t size, struct stored_picture* to) {
  struct jpeg_reading reading = {.picture = to};
  reading.decoder.err = jpeg_std_error(&reading.errors);
  reading.decoder.client_data = &reading;
  reading.errors.error_exit = leave_jpeg;
  reading.errors.emit_message = judge_jpeg_warning;
  reading.progress.progress_monitor = limit_jpeg_scans;
  const char* fault = decode_jpeg(&reading, file, size);
  jpeg_destroy_decompress(&reading.decoder);
  return fault;
}
