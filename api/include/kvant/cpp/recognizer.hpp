// Classifiers and detectors. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_RECOGNIZER_HPP
#define KVANT_CPP_RECOGNIZER_HPP

#include <kvant/kvant.h>

#include <kvant/cpp/model.hpp>
#include <kvant/cpp/settings.hpp>
#include <memory>
#include <string>
#include <vector>

namespace kvant {

// What is left empty is chosen from the model: see kvant_recognizer_options.
struct RecognizerOptions {
  std::string decoder;
  std::string labels;
  std::string anchors;
  float threshold = 0;
  float overlap = 0;
  std::size_t most = 0;
};

// Its label lasts as long as the recognizer.
using Finding = kvant_finding;

// Belongs to one thread at a time. It can be moved, not copied.
class Recognizer {
 public:
  explicit Recognizer(const Model& model, const RecognizerOptions& options = {},
                      const Settings& settings = {}) {
    const kvant_settings plain = detail::to_c(settings);
    const kvant_recognizer_options chosen{sizeof chosen,
                                          detail::c_text(options.decoder),
                                          detail::c_text(options.labels),
                                          detail::c_text(options.anchors),
                                          options.threshold,
                                          options.overlap,
                                          options.most};
    handle_ =
        detail::make(kvant_recognizer_free, kvant_recognizer_create, model.get(), &chosen, &plain);
    static_cast<kvant_frame_options&>(frame_options) = *kvant_recognizer_frame_options(get());
  }
  Recognizer(Recognizer&&) = default;
  Recognizer& operator=(Recognizer&&) = default;

  std::string decoder() const { return kvant_recognizer_decoder(get()); }

  // The best first.
  std::vector<Finding> operator()(const Frame& frame) {
    detail::check(kvant_recognize(get(), &frame, &frame_options));
    std::vector<Finding> found;
    while (const Finding* next = kvant_recognizer_finding(get(), found.size()))
      found.push_back(*next);
    return found;
  }

  kvant_recognizer* get() const { return handle_.get(); }

  FrameOptions frame_options;  // at first, as such models are trained

 private:
  std::shared_ptr<kvant_recognizer> handle_;
};

}  // namespace kvant

#endif
