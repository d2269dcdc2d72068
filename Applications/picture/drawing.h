/* Draws what a recognizer found, for the command, the example detector and the overlay. */
#ifndef DRAWING_H
#define DRAWING_H

#include <kvant/kvant.h>

#include "picture.h"

#ifdef __cplusplus
extern "C" {
#endif

struct canvas {
  int width;
  int height;
  /* Fills a rectangle that lies inside, and is not empty. */
  void (*fill)(void* pixels, kvant_rect area, const unsigned char* red_green_blue);
  void* pixels;
};

struct canvas canvas_of(struct picture* picture);

/* A box, with the name and the score on it. */
void draw_finding(const struct canvas* canvas, const kvant_finding* finding);

#ifdef __cplusplus
}
#endif

#endif
