#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <sstream>

#include "Applications/command/command.h"
#include "base/error.h"
#include "base/float_mode.h"

namespace kvant::core::command {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

std::string check_positive(const std::string& word) {
  const bool digits = !word.empty() && word.size() < 10 && word[0] != '0' &&
                      word.find_first_not_of("0123456789") == std::string::npos;
  return digits ? "" : "expected a positive whole number, not '" + word + "'";
}

// Fits an option's help beside its name on a line of 100 columns.
std::string wrapped(std::string help) {
  constexpr std::size_t width = 70;
  for (std::size_t start = 0; help.size() - start > width;) {
    const std::size_t space = help.rfind(' ', start + width);
    if (space == std::string::npos || space < start) break;
    help[space] = '\n';
    start = space + 1;
  }
  return help;
}

template <class T>
void declare_option(CLI::App& parser, const Option& option, T& target) {
  CLI::Option* added = parser.add_option(option.names, target, wrapped(option.help));
  added->type_name(option.value_name)->required(option.required);
  if constexpr (std::is_same_v<T, int>) added->check(check_positive);
  if (!option.choices.empty()) {
    added->check(CLI::IsMember(option.choices).description(""));
    added->type_name(CLI::detail::join(option.choices, "|"));
  }
  if (option.names[0] == '-' && added->get_items_expected_max() > 1) {
    added->delimiter(option.splits_at_commas ? ',' : '\0')->allow_extra_args(false);
  }
}

void declare_option(CLI::App& parser, const Option& option, bool& target) {
  parser.add_flag(option.names, target, wrapped(option.help));
}

// CLI11 would take an empty text for none.
void declare_option(CLI::App& parser, const Option& option, std::optional<std::string>& target) {
  const auto take = [&target](const std::string& word) { target = word; };
  parser.add_option_function<std::string>(option.names, take, wrapped(option.help))
      ->type_name(option.value_name);
}

void declare_command(CLI::App& app, Command& command) {
  const Usage usage = command.usage();
  CLI::App* parser = app.add_subcommand(usage.name, usage.summary);
  parser->footer("Example:\n  " + usage.example);
  for (const Options& group : usage.options) {
    for (const Option& option : group) {
      std::visit([&](auto* target) { declare_option(*parser, option, *target); }, option.target);
    }
  }
  parser->callback([&command] { command.run(); });
}

int complain(const std::string& message, int status) {
  std::fflush(stdout);
  // The parser and the standard library quote words and paths as they are.
  std::string shown = "kvant: ";
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) shown += printable(line) + '\n';
  std::fputs(shown.c_str(), stderr);
  return status;
}

int complain_of_usage(const CLI::App& app, const std::string& message) {
  const auto chosen = app.get_subcommands();
  const std::string name = chosen.empty() ? "" : chosen[0]->get_name() + " ";
  return complain(message + "\nSee 'kvant " + name + "--help'.", usage_status);
}

int parse_and_run(int count, char** words) {
  const StandardFloatMode float_mode;
  CLI::App app("Runs quantized neural networks: .tflite, .onnx, .gguf, .kvant and INI models.",
               "kvant");
  app.set_version_flag("--version", "kvant " KVANT_VERSION_TEXT);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  kvant run mobilenet.tflite cat.jpg --labels labels.txt");
  const auto commands = command_list();
  for (const auto& command : commands) declare_command(app, *command);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain_of_usage(app, error.what());
  } catch (const UsageError& error) {
    return complain_of_usage(app, error.what());
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return usage_status;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return complain("cannot write to standard output", failure_status);
  }
  return 0;
}

}  // namespace
}  // namespace kvant::core::command

int main(int count, char** words) {
  // A write past the file-size limit then fails with a message, like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  namespace command = kvant::core::command;
  try {
    return command::parse_and_run(count, words);
  } catch (const std::bad_alloc&) {
    return command::complain("out of memory", command::failure_status);
  } catch (const std::exception& error) {
    return command::complain(error.what(), command::failure_status);
  }
}
