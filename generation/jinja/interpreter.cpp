#include "generation/jinja/interpreter.h"

#include <deque>
#include <utility>

#include "generation/jinja/builtins.h"
#include "generation/limits.h"

// NOLINTBEGIN(misc-no-recursion): `Step` bounds it.
namespace kvant::core::generation::jinja {
namespace {

class Interpreter {
 public:
  explicit Interpreter(const Variables& variables) : scopes_{variables} {}

  std::string run(const Node& source) {
    try {
      return captured(source);
    } catch (const Error& error) {
      fail(error.fault(), "line ", line_, ": ", error.what());
    }
  }

 private:
  using Kind = Node::Kind;
  enum class Flow : std::uint8_t { onward, next_round, out_of_loop };

  class Step {
   public:
    Step(Interpreter& interpreter, const Node& node) : depth_(interpreter.depth_) {
      if (node.line > 0) interpreter.line_ = node.line;
      interpreter.charge(64 + std::ssize(node.text));
      if (++depth_ > 2 * most_template_depth) fail(Fault::limit, "its macros nest too deeply");
    }
    ~Step() { --depth_; }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    int& depth_;
  };

  void charge(std::int64_t work) {
    if ((work_ += work) > most_template_work) fail(Fault::limit, "it takes too long");
  }
  // Going through a string makes a value of each character.
  Value charged(Value value, bool by_items = false) {
    charge(value.weight() * (by_items && value.is(Value::Type::string) ? 64 : 1));
    return value;
  }

  void write(const std::string& words) {
    output_ += words;
    charge(std::ssize(words));
    if (output_.size() > 2 * most_text_bytes)
      fail(Fault::limit, "it writes more than ", 2 * most_text_bytes, " bytes");
  }

  std::string captured(const Node& block) {
    std::string outer = std::exchange(output_, {});
    execute(block);
    return std::exchange(output_, std::move(outer));
  }

  Flow execute(const Node& node) {
    const Step step(*this, node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Node& statement : parts) {
          if (const Flow flow = execute(statement); flow != Flow::onward) return flow;
        }
        break;
      case Kind::literal_text:
        write(node.text);
        break;
      case Kind::print:
        write(evaluate(parts[0]).shown());
        break;
      case Kind::branch:
        for (std::size_t i = 0; i < parts.size(); i += 2) {
          if (i + 1 == parts.size()) return execute(parts[i]);
          if (evaluate(parts[i]).is_true()) return execute(parts[i + 1]);
        }
        break;
      case Kind::loop:
        return run_loop(parts);
      case Kind::assignment:
        assign(parts[0], evaluate(parts[1]));
        break;
      case Kind::macro:
        macros_[node.text] = &node;
        break;
      case Kind::jump:
        return node.text == "break" ? Flow::out_of_loop : Flow::next_round;
      default:
        break;
    }
    return Flow::onward;
  }

  void assign(const Node& target, const Value& value) {
    const Step step(*this, target);
    const std::vector<Node>& names = target.children;
    if (target.kind == Kind::attribute) return evaluate(names[0]).set(target.text, value);
    if (names.size() > 1 && charged(value, true).size() != std::ssize(names))
      fail(Fault::unsupported, value.size(), " values go to ", names.size(), " names");
    const Values items = names.size() > 1 ? value.items() : Values{value};
    for (std::size_t i = 0; i < names.size(); ++i) {
      charge(std::ssize(names[i].text));
      scopes_.back()[names[i].text] = items[i];
    }
  }

  static Value loop_facts(const Values& items, std::int64_t index) {
    const std::int64_t count = std::ssize(items);
    Value facts = Value::name_space();
    facts.set("index", Value(index + 1));
    facts.set("index0", Value(index));
    facts.set("revindex", Value(count - index));
    facts.set("revindex0", Value(count - index - 1));
    facts.set("first", Value::truth(index == 0));
    facts.set("last", Value::truth(index + 1 == count));
    facts.set("length", Value(count));
    if (index > 0) facts.set("previtem", items[index - 1]);
    if (index + 1 < count) facts.set("nextitem", items[index + 1]);
    return facts;
  }

  // Each round has a scope of its own.
  Flow run_loop(const std::vector<Node>& parts) {
    Values items = charged(evaluate(parts[1]), true).items();
    scopes_.emplace_back();
    std::erase_if(items, [&](const Value& item) {
      assign(parts[0], item);
      return parts[2].kind != Kind::absent && !evaluate(parts[2]).is_true();
    });
    for (std::int64_t index = 0; index < std::ssize(items); ++index) {
      charge(1024);
      scopes_.back() = {{"loop", loop_facts(items, index)}};
      assign(parts[0], items[index]);
      if (execute(parts[3]) == Flow::out_of_loop) break;
    }
    scopes_.pop_back();
    return items.empty() ? execute(parts[4]) : Flow::onward;
  }

  Value look_up(const std::string& name) const {
    if (name == "true" || name == "True") return Value::truth(true);
    if (name == "false" || name == "False") return Value::truth(false);
    if (name == "none" || name == "None") return Value::none();
    for (std::size_t depth = scopes_.size(); depth-- > 0;) {
      const auto& scope = scopes_[depth];
      if (const auto found = scope.find(name); found != scope.end()) return found->second;
    }
    return {};
  }

  Arguments arguments_of(const Node& node, std::size_t first) {
    Arguments arguments;
    for (std::size_t i = first; i < node.children.size(); ++i) {
      const Node& argument = node.children[i];
      if (argument.kind == Kind::named_argument) {
        charge(std::ssize(argument.text));
        arguments.named[argument.text] = charged(evaluate(argument.children[0]));
      } else {
        arguments.positional.push_back(charged(evaluate(argument)));
      }
    }
    return arguments;
  }

  Value call_macro(const Node& macro, const Arguments& arguments) {
    Variables own;
    for (std::size_t i = 1; i < macro.children.size(); ++i) {
      const Node& parameter = macro.children[i];
      const Step step(*this, parameter);
      Value& value = own[parameter.text] = arguments.get(i - 1, parameter.text);
      if (value.is(Value::Type::undefined) && parameter.kind == Kind::named_argument)
        value = evaluate(parameter.children[0]);
    }
    scopes_.push_back(std::move(own));
    std::string result = captured(macro.children[0]);
    scopes_.pop_back();
    return Value(std::move(result));
  }

  Value evaluate_dictionary(const Node& node) {
    const Values parts = arguments_of(node, 0).positional;
    std::vector<std::string> keys;
    Values items;
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      keys.push_back(parts[i].string());
      items.push_back(parts[i + 1]);
    }
    return Value::dictionary(std::move(keys), std::move(items));
  }

  Value evaluate_call(const Node& node) {
    const auto macro = macros_.find(node.text);
    const Node* own = macro != macros_.end() ? macro->second : nullptr;
    const Arguments arguments = arguments_of(node, 0);
    return own != nullptr ? call_macro(*own, arguments) : call_function(node.text, arguments);
  }

  // For the kinds whose first child is a value that they act on.
  Value apply(const Node& node, const Value& first) {
    if (node.kind == Kind::attribute) return first.at(Value(node.text));
    if (node.kind == Kind::unary)
      return node.text == "not" ? Value::truth(!first.is_true()) : Value(-first.integer());
    if (node.kind == Kind::choice) return evaluate(node.children[first.is_true() ? 1 : 2]);
    if (node.kind == Kind::binary && (node.text == "and" || node.text == "or"))
      return first.is_true() == (node.text == "or") ? first : evaluate(node.children[1]);
    const Arguments rest = arguments_of(node, 1);
    const bool is_string = first.is(Value::Type::string);
    if (node.kind == Kind::item) return (is_string ? charged(first, true) : first).at(rest.get(0));
    if (is_string || node.text != "length")
      charged(first, node.kind == Kind::slice || (node.kind == Kind::filter &&
                                                  node.text != "trim" && node.text != "length"));
    if (node.kind == Kind::test) return Value::truth(passes_test(node.text, first, rest.get(0)));
    if (node.kind == Kind::slice) return slice(first, rest.get(0), rest.get(1), rest.get(2));
    if (node.kind == Kind::binary) return apply_operator(node.text, first, rest.get(0));
    return charged(
        (node.kind == Kind::method ? call_method : apply_filter)(node.text, first, rest));
  }

  Value evaluate(const Node& node) {
    const Step step(*this, node);
    switch (node.kind) {
      case Kind::absent:
        return {};
      case Kind::string:
        return Value(node.text);
      case Kind::integer:
        return Value(node.number);
      case Kind::name:
        return look_up(node.text);
      case Kind::tuple:
        return Value::list(arguments_of(node, 0).positional);
      case Kind::dictionary:
        return evaluate_dictionary(node);
      case Kind::capture:
        return Value(captured(node.children[0]));
      case Kind::call:
        return charged(evaluate_call(node));
      default:
        return apply(node, evaluate(node.children[0]));
    }
  }

  std::deque<Variables> scopes_;
  std::map<std::string, const Node*> macros_;
  std::string output_;
  std::int64_t work_ = 0;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace

std::string render(const Node& source, const Variables& variables) {
  return Interpreter(variables).run(source);
}

}  // namespace kvant::core::generation::jinja
// NOLINTEND(misc-no-recursion)
