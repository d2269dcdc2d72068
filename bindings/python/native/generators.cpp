#include <kvant/generation.hpp>

#include "bindings/python/native/interrupts.h"
#include "bindings/python/native/turns.h"

namespace kvant::python {
namespace {

template <class Action>
auto in_turn(py::handle capsule, const Action& action) {
  auto& shared = from_capsule<TakingTurns<Generator>>(capsule);
  const std::lock_guard turn(shared.turns);
  return without_gil([&] { return action(shared.object); });
}

// In the order of the struct's fields.
GenerationOptions options_from(const py::tuple& given) {
  GenerationOptions options;
  std::size_t next = 0;
  const auto take = [&](auto&... fields) {
    ((fields = given[next++].cast<std::remove_reference_t<decltype(fields)>>()), ...);
  };
  take(options.max_new_tokens, options.context_tokens, options.repetition_penalty,
       options.repetition_window, options.top_k, options.top_p, options.min_p, options.temperature,
       options.seed, options.stop_words, options.parse_control_tokens, options.ignore_end);
  return options;
}

template <class Prompt, class Start>
auto starter(const Start& start) {
  return [start](py::handle capsule, const Prompt& prompt, const py::tuple& given) {
    const GenerationOptions options = options_from(given);
    in_turn(capsule, [&](Generator& generator) { std::invoke(start, generator, prompt, options); });
  };
}

using MessagePairs = std::vector<std::pair<std::string, std::string>>;

void start_chat(Generator& generator, const MessagePairs& pairs, const GenerationOptions& options) {
  std::vector<Message> messages;
  messages.reserve(pairs.size());
  for (const auto& [role, content] : pairs) messages.push_back({role, content});
  generator.start_chat(messages, options);
}

std::optional<std::string> next_text(py::handle capsule) {
  auto& shared = from_capsule<TakingTurns<Generator>>(capsule);
  for (;;) {
    {
      const std::lock_guard turn(shared.turns);
      const InterruptWatch watch(kvant_generator_runner(shared.object.get()));
      try {
        return without_gil([&] { return std::optional<std::string>(shared.object.next()); });
      } catch (const Error& error) {
        if (error.status() != KVANT_ERROR_CANCELLED || !watch.was_interrupted()) throw;
      }
    }
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
}

}  // namespace

void add_generator_functions(py::module_& module) {
  module.def("make_generator", [](py::handle capsule, const SettingsTuple& settings) {
    const Model& model = from_capsule<Model>(capsule);
    auto made = without_gil([&] {
      return std::make_unique<TakingTurns<Generator>>(Generator(model, settings_from(settings)));
    });
    const Generator& generator = made->object;
    return py::make_tuple(generator.backend(), generator.has_chat_format(),
                          to_capsule(std::move(made)));
  });
  module.def("tokenize", [](py::handle capsule, const std::string& text, bool controls) {
    return in_turn(capsule,
                   [&](Generator& generator) { return generator.tokenize(text, controls); });
  });
  module.def("start_chat", starter<MessagePairs>(&start_chat));
  module.def("start_text", starter<std::string>(&Generator::start_text));
  module.def("start_tokens", starter<std::vector<std::int32_t>>(&Generator::start_tokens));
  module.def("next_text", next_text);
  module.def("cancel_generation", [](py::handle capsule) {
    from_capsule<TakingTurns<Generator>>(capsule).object.cancel();
  });
  module.def("generation", [](py::handle capsule) {
    const Generation made =
        in_turn(capsule, [](Generator& generator) { return generator.result(); });
    return py::make_tuple(made.stop_reason, made.text, made.prompt_tokens, made.new_tokens,
                          made.reused_count, made.prompt_tokens_per_s, made.new_tokens_per_s);
  });
}

}  // namespace kvant::python
