#include "api/runner_handle.h"
#include "vision/picture_input.h"

using namespace kvant::core;
using namespace kvant::core::api;

struct kvant_recognizer {
  kvant_recognizer(Runner runner, vision::Decoder chosen)
      : handle(std::move(runner)), decoder(std::move(chosen)) {
    const FrameOptions usual = decoder.frame_options();
    frame_options.fit = static_cast<kvant_fit>(usual.fit);
    frame_options.padding = usual.padding;
  }

  RunnerHandle handle;
  vision::Decoder decoder;
  kvant_frame_options frame_options{sizeof(kvant_frame_options)};
  std::vector<kvant_finding> findings;
};

kvant_status kvant_recognizer_create(const kvant_model* model,
                                     const kvant_recognizer_options* options,
                                     const kvant_settings* settings,
                                     kvant_recognizer** recognizer) {
  return guarded([&] {
    not_null(recognizer, "recognizer");
    const kvant_model& source = *not_null(model, "model");
    const auto given = sized_struct(options, "kvant_recognizer_options");
    const std::string place = source.model->place(source.entry);
    Runner runner(source.model, settings_from(settings), source.entry);
    runner.resize({within([&] { return vision::picture_shape(runner.graph()); }, place)});
    const vision::DecoderOptions chosen{text_or_empty(given.decoder),
                                        text_or_empty(given.labels),
                                        text_or_empty(given.anchors),
                                        given.threshold,
                                        given.overlap,
                                        given.most};
    auto decoder = within(
        [&] { return vision::Decoder(vision::describe_picture_model(runner), chosen); }, place);
    *recognizer = new kvant_recognizer(std::move(runner), std::move(decoder));
  });
}

void kvant_recognizer_free(kvant_recognizer* recognizer) {
  guarded([&] { delete recognizer; });
}

const char* kvant_recognizer_decoder(const kvant_recognizer* recognizer) {
  return recognizer != nullptr ? vision::head_names[static_cast<int>(recognizer->decoder.head())]
                               : nullptr;
}

const kvant_frame_options* kvant_recognizer_frame_options(const kvant_recognizer* recognizer) {
  return recognizer != nullptr ? &recognizer->frame_options : nullptr;
}

kvant_runner* kvant_recognizer_runner(kvant_recognizer* recognizer) {
  return recognizer != nullptr ? recognizer->handle.as_lent() : nullptr;
}

kvant_status kvant_recognize(kvant_recognizer* recognizer, const kvant_frame* frame,
                             const kvant_frame_options* options) {
  return guarded([&] {
    RunnerHandle& handle = not_null(recognizer, "recognizer")->handle;
    recognizer->findings.clear();
    const auto used = sized_struct(options != nullptr ? options : &recognizer->frame_options,
                                   "kvant_frame_options");
    const FrameMapping mapping = write_frame_to(handle, 0, KVANT_HOST_MEMORY, frame, &used);
    handle.run();
    std::vector<vision::Output> outputs(handle.runner().graph().outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = {&handle.output(i).type, handle.output(i).data};
    const kvant_rect& region = used.region;
    const Rect area = region.width > 0 ? Rect{region.x, region.y, region.width, region.height}
                                       : Rect{0, 0, frame->width, frame->height};
    std::vector<kvant_finding> findings;
    for (const vision::Finding& one : recognizer->decoder.decode(outputs, mapping, area)) {
      findings.push_back({one.class_index, recognizer->decoder.label(one.class_index).c_str(),
                          one.score, one.left, one.top, one.right, one.bottom});
    }
    recognizer->findings = std::move(findings);
  });
}

const kvant_finding* kvant_recognizer_finding(const kvant_recognizer* recognizer, size_t index) {
  return recognizer != nullptr && index < recognizer->findings.size() ? &recognizer->findings[index]
                                                                      : nullptr;
}
