#include "drawing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The font rounds only whole numbers, so apps need not link the math library for it. */
#define ceil(x) (x)
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_easy_font.h>

enum { longest_text = 64, line_height = 12 };

static const unsigned char black[3] = {0, 0, 0};
static const unsigned char palette[][3] = {{255, 214, 10}, {64, 224, 208}, {255, 128, 171},
                                           {144, 238, 80}, {255, 159, 64}, {150, 190, 255},
                                           {220, 170, 255}};

static int larger(int a, int b) { return a > b ? a : b; }
static int smaller(int a, int b) { return a < b ? a : b; }

static void fill(const struct canvas* canvas, int left, int top, int right, int bottom,
                 const unsigned char* color) {
  kvant_rect area = {larger(left, 0), larger(top, 0), 0, 0};
  area.width = smaller(right, canvas->width) - area.x;
  area.height = smaller(bottom, canvas->height) - area.y;
  if (area.width > 0 && area.height > 0) canvas->fill(canvas->pixels, area, color);
}

static void fill_picture(void* pixels, kvant_rect area, const unsigned char* color) {
  const struct picture* picture = pixels;
  for (int y = area.y; y < area.y + area.height; ++y) {
    for (int x = area.x; x < area.x + area.width; ++x)
      memcpy(picture->pixels + ((size_t)y * picture->width + x) * 3, color, 3);
  }
}

struct canvas canvas_of(struct picture* picture) {
  return (struct canvas){picture->width, picture->height, fill_picture, picture};
}

/* The font gives rectangles, each as four corners of x, y and two more numbers. */
static void write_text(const struct canvas* canvas, int x, int y, int zoom, char* text) {
  float strokes[12 * longest_text][16];
  const int count = stb_easy_font_print(0, 0, text, NULL, strokes, sizeof strokes);
  for (int i = 0; i < count; ++i) {
    const float* at = strokes[i];
    fill(canvas, x + (int)at[0] * zoom, y + (int)at[1] * zoom, x + (int)at[8] * zoom,
         y + (int)at[9] * zoom, black);
  }
}

void draw_finding(const struct canvas* canvas, const kvant_finding* finding) {
  const unsigned char* color = palette[finding->class_index % (sizeof palette / sizeof *palette)];
  const int zoom = 1 + larger(canvas->width, canvas->height) / 500;
  const int left = (int)finding->left;
  const int top = (int)finding->top;
  const int right = (int)finding->right;
  const int bottom = (int)finding->bottom;
  fill(canvas, left, top, right, top + zoom, color);
  fill(canvas, left, bottom - zoom, right, bottom, color);
  fill(canvas, left, top, left + zoom, bottom, color);
  fill(canvas, right - zoom, top, right, bottom, color);

  char text[longest_text];
  snprintf(text, sizeof text, finding->score > 0 ? "%.48s %.0f%%" : "%.48s", finding->label,
           finding->score * 100.0);
  /* The font has only ASCII. */
  for (char* c = text; *c != 0; ++c)
    *c = (unsigned char)*c < 32 || (unsigned char)*c > 126 ? '?' : *c;
  const int width = (stb_easy_font_width(text) + 4) * zoom;
  const int x = larger(smaller(left, canvas->width - width), 0);
  const int y = larger(top - line_height * zoom, 0);
  fill(canvas, x, y, x + width, y + line_height * zoom, color);
  write_text(canvas, x + 2 * zoom, y + 2 * zoom, zoom, text);
}
