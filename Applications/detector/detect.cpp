// Finds objects in a picture or in raw frames on standard input.
#include <algorithm>
#include <cstdio>
#include <iomanip>
#include <kvant/kvant.hpp>
#include <sstream>

#include "../picture/drawing.h"
#include "png_file.h"

namespace {

constexpr const char* usage = R"(Usage: detect MODEL PICTURE [--output BOXES.png] [OPTION...]
       detect MODEL - --size WIDTHxHEIGHT [--format NAME] [--stride BYTES] [OPTION...]
Prints one line of JSON for the picture, or for each raw frame on standard input.

  --anchors FILE|LIST    for anchor-based heads: "12,18, 37,49, ..."
  --decoder NAME         where the outputs' shapes leave a doubt, such as yolov8
  --labels FILE          class names; by default, those inside the model
  --threshold SCORE      by default, 0.4
  --fit NAME             stretch, crop or letterbox; by default, what the model was trained with
  --format NAME          i420 (the default), nv12, nv21, yuyv, uyvy, rgb, bgr, rgba or grey

  rpicam-vid -t 0 --codec yuv420 --width 640 --height 480 -o - | detect yolov8n.onnx - --size 640x480
)";

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Options = std::map<std::string, std::string>;

Options parse_options(int argc, char** argv) {
  Options options = {{"--output", ""},       {"--size", ""},    {"--format", "i420"},
                     {"--stride", "0"},      {"--anchors", ""}, {"--labels", ""},
                     {"--threshold", "0.4"}, {"--fit", ""},     {"--decoder", ""}};
  if (argc < 3) throw UsageError("expected a model and a picture");
  for (int i = 3; i < argc; i += 2) {
    const auto option = options.find(argv[i]);
    if (option == options.end()) throw UsageError(std::string("unknown option ") + argv[i]);
    if (i + 1 == argc) throw UsageError(option->first + " needs a value");
    option->second = argv[i + 1];
  }
  return options;
}

// Takes commas, spaces or an x between the numbers.
std::vector<float> numbers_in(std::string text, std::size_t count, const std::string& what) {
  std::replace_if(text.begin(), text.end(), [](char c) { return c == ',' || c == 'x'; }, ' ');
  std::istringstream stream(text);
  std::vector<float> numbers;
  for (float number = 0; stream >> number && number >= 0 && number <= 1e6;)
    numbers.push_back(number);
  if (!stream.eof() || !stream.fail() || numbers.size() != count) {
    throw UsageError("expected " + what);
  }
  return numbers;
}

template <class T>
T choose(const std::map<std::string, T>& choices, const std::string& name) {
  const auto found = choices.find(name);
  if (found == choices.end()) throw UsageError("unknown name " + name);
  return found->second;
}

void print_json(std::FILE* to, long frame, const std::vector<kvant::Finding>& found) {
  std::fprintf(to, R"({"frame": %ld, "detections": [)", frame);
  for (const kvant::Finding& box : found) {
    std::ostringstream label;
    label << std::quoted(box.label);
    std::fprintf(to,
                 R"(%s{"class": %zu, "label": %s, "score": %.3f, "box": [%.0f, %.0f, %.0f, %.0f]})",
                 &box == found.data() ? "" : ", ", box.class_index, label.str().c_str(), box.score,
                 box.left, box.top, box.right, box.bottom);
  }
  if (std::fputs("]}\n", to) < 0 || std::fflush(to) != 0)
    throw std::runtime_error("cannot write to standard output");
}

void detect_in_picture(kvant::Recognizer& detect, const std::string& path,
                       const std::string& output) {
  picture photo{};
  if (const char* fault = picture_load(path.c_str(), &photo))
    throw std::runtime_error(path + ": " + fault);
  const std::unique_ptr<void, void (*)(void*)> owner(photo.pixels, std::free);
  const auto found = detect({KVANT_RGB, photo.width, photo.height, photo.pixels, photo.bytes});
  // The line must not end up inside the PNG.
  std::FILE* report = is_same_file(output, stdout) ? stderr : stdout;
  if (!is_same_file(output, report)) print_json(report, 0, found);
  if (output.empty()) return;
  const canvas surface = canvas_of(&photo);
  for (auto box = found.rbegin(); box != found.rend(); ++box) draw_finding(&surface, &*box);
  save_png(output, photo);
}

void detect_in_stream(kvant::Recognizer& detect, const Options& options) {
  const auto [format, pixel_bytes] =
      choose<std::pair<kvant_pixel_format, std::size_t>>({{"i420", {KVANT_I420, 1}},
                                                          {"nv12", {KVANT_NV12, 1}},
                                                          {"nv21", {KVANT_NV21, 1}},
                                                          {"yuyv", {KVANT_YUYV, 2}},
                                                          {"uyvy", {KVANT_UYVY, 2}},
                                                          {"rgb", {KVANT_RGB, 3}},
                                                          {"bgr", {KVANT_BGR, 3}},
                                                          {"rgba", {KVANT_RGBA, 4}},
                                                          {"grey", {KVANT_GREY, 1}}},
                                                         options.at("--format"));
  const std::vector<float> size = numbers_in(options.at("--size"), 2, "--size WIDTHxHEIGHT");
  const auto width = static_cast<int>(size[0]);
  const auto height = static_cast<int>(size[1]);
  auto stride =
      static_cast<std::size_t>(numbers_in(options.at("--stride"), 1, "--stride BYTES")[0]);
  if (stride == 0) stride = width * pixel_bytes;
  if (size[0] < 1 || size[1] < 1 || size[1] * stride > 1e9)
    throw UsageError("the frame's size is out of range");
  const bool chroma_follows = format == KVANT_I420 || format == KVANT_NV12 || format == KVANT_NV21;
  const std::size_t chroma_stride = format == KVANT_I420
                                        ? (stride + 1) / 2 * 2
                                        : std::max<std::size_t>(stride, width + width % 2);
  std::vector<unsigned char> buffer(stride * height +
                                    (chroma_follows ? chroma_stride * ((height + 1) / 2) : 0));
  const kvant::Frame frame(format, width, height, buffer.data(), buffer.size(), stride);

  for (long number = 0;; ++number) {
    const std::size_t got = std::fread(buffer.data(), 1, buffer.size(), stdin);
    if (got == 0 && std::ferror(stdin) == 0) return;
    if (got < buffer.size()) {
      throw std::runtime_error("frame " + std::to_string(number) + " is cut off after " +
                               std::to_string(got) + " of " + std::to_string(buffer.size()) +
                               " bytes; check --size and --format");
    }
    print_json(stdout, number, detect(frame));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2 && argv[1] == std::string("--help")) return std::fputs(usage, stdout) < 0 ? 1 : 0;
  const Options options = parse_options(argc, argv);
  check_png_target(options.at("--output"), argv[2]);
  kvant::RecognizerOptions chosen;
  chosen.decoder = options.at("--decoder");
  chosen.labels = options.at("--labels");
  chosen.anchors = options.at("--anchors");
  // To the library, 0 means its default.
  chosen.threshold =
      std::max(numbers_in(options.at("--threshold"), 1, "--threshold SCORE")[0], 1e-30F);
  kvant::Recognizer detect(kvant::Model::load(argv[1]), chosen);
  if (detect.decoder() == "raw")
    throw std::runtime_error("the model's outputs fit no decoder; name one with --decoder");
  detect.frame_options.fit = choose<kvant_fit>({{"", detect.frame_options.fit},
                                                {"letterbox", KVANT_LETTERBOX},
                                                {"stretch", KVANT_STRETCH},
                                                {"crop", KVANT_CROP}},
                                               options.at("--fit"));
  if (argv[2] == std::string("-")) {
    detect_in_stream(detect, options);
  } else {
    detect_in_picture(detect, argv[2], options.at("--output"));
  }
  return 0;
} catch (const UsageError& error) {
  std::fprintf(stderr, "detect: %s\n\n%s", error.what(), usage);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "detect: %s\n", error.what());
  return 1;
}
