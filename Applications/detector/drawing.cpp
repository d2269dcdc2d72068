#include "drawing.h"

#include <algorithm>
#include <array>

#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_easy_font.h>

namespace {

using Color = std::array<unsigned char, 3>;

constexpr Color black = {0, 0, 0};
constexpr Color palette[] = {{255, 214, 10}, {64, 224, 208},  {255, 128, 171}, {144, 238, 80},
                             {255, 159, 64}, {150, 190, 255}, {220, 170, 255}};

void fill(picture& canvas, int left, int top, int right, int bottom, const Color& color) {
  for (int y = std::max(top, 0); y < std::min(bottom, canvas.height); ++y) {
    for (int x = std::max(left, 0); x < std::min(right, canvas.width); ++x) {
      std::copy(color.begin(), color.end(), canvas.pixels + (y * canvas.width + x) * 3);
    }
  }
}

// The font gives rectangles, each as four corners of x, y and two more numbers.
void write(picture& canvas, int x, int y, int zoom, std::string& text) {
  std::vector<std::array<float, 16>> strokes(16 * text.size());
  strokes.resize(stb_easy_font_print(0, 0, text.data(), nullptr, strokes.data(),
                                     static_cast<int>(strokes.size() * sizeof strokes[0])));
  for (const auto& corners : strokes) {
    const auto at = [&](int index) { return static_cast<int>(corners[index]) * zoom; };
    fill(canvas, x + at(0), y + at(1), x + at(8), y + at(9), black);
  }
}

}  // namespace

void draw_detection(picture& canvas, const Detection& box, const std::string& label) {
  const Color& color = palette[box.class_index % std::size(palette)];
  const int zoom = 1 + std::max(canvas.width, canvas.height) / 500;
  const auto left = static_cast<int>(box.left);
  const auto top = static_cast<int>(box.top);
  const auto right = static_cast<int>(box.right);
  const auto bottom = static_cast<int>(box.bottom);
  fill(canvas, left, top, right, top + zoom, color);
  fill(canvas, left, bottom - zoom, right, bottom, color);
  fill(canvas, left, top, left + zoom, bottom, color);
  fill(canvas, right - zoom, top, right, bottom, color);

  std::string text = label + " " + std::to_string(static_cast<int>(box.score * 100)) + "%";
  // The font has only ASCII.
  std::replace_if(text.begin(), text.end(), [](unsigned char c) { return c < 32 || c > 126; }, '?');
  const int width = (stb_easy_font_width(text.data()) + 4) * zoom;
  const int x = std::max(std::min(left, canvas.width - width), 0);
  const int y = std::max(top - 12 * zoom, 0);
  fill(canvas, x, y, x + width, y + 12 * zoom, color);
  write(canvas, x + 2 * zoom, y + 2 * zoom, zoom, text);
}
