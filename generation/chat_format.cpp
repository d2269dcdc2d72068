#include "generation/chat_format.h"

#include "generation/jinja/interpreter.h"

namespace kvant::core::generation {
namespace {

constexpr const char* template_place = "its chat format (tokenizer.chat_template)";

}  // namespace

ChatFormat::ChatFormat(std::string_view source, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      template_(within([&] { return jinja::parse(source); }, template_place)) {
  // A name such as "chatml" is a template too, which would drop every message.
  const Message probe{"user", "probe-7f3a"};
  if (render({&probe, 1}).find(probe.content) == std::string::npos)
    fail(Fault::unsupported, template_place, " is ", quote(source), ", which shows no message");
}

std::string ChatFormat::render(std::span<const Message> messages) const {
  using jinja::Value;
  const auto guarded = [&](const std::string& words) {
    check_text(words);
    return Value(tokenizer_.special_tokens().guarded(words));
  };
  std::vector<Value> list;
  for (const Message& message : messages) {
    const auto describe = [&] {
      return Value::dictionary({"role", "content"},
                               {Value(message.role), guarded(message.content)});
    };
    list.push_back(within(describe, "message ", list.size()));
  }
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  const auto spelling = [&](Token token) {
    return Value(std::string(token != no_token ? vocabulary.spelling(token) : ""));
  };
  const jinja::Variables variables = {{"messages", Value::list(std::move(list))},
                                      {"add_generation_prompt", Value::truth(true)},
                                      {"bos_token", spelling(vocabulary.start_token)},
                                      {"eos_token", spelling(vocabulary.end_token)}};
  return within([&] { return jinja::render(template_, variables); }, template_place);
}

Tokens ChatFormat::encode(std::span<const Message> messages) const {
  require(!messages.empty(), "there are no messages");
  for (const Message& message : messages) {
    // A template skips a role that it does not know, and the message would be lost in silence.
    require(message.role == "system" || message.role == "user" || message.role == "assistant" ||
                message.role == "tool",
            "a message's role is ", Quoted{message.role},
            "; expected system, user, assistant or tool");
  }
  return tokenizer_.encode_prompt(render(messages), true);
}

}  // namespace kvant::core::generation
