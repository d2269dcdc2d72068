#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

// A subcommand describes its options as data, so that only main.cpp compiles the parser.
namespace kvant::core::command {

struct Option {
  // "--name" or "-n,--name"; a name without dashes is positional.
  std::string names;
  // A bool is a flag; an int must be positive.
  // What it points at holds the default.
  std::variant<bool*, int*, float*, std::string*, std::optional<std::string>*, std::vector<float>*,
               std::vector<std::string>*>
      target;
  std::string help;
  std::string value_name;  // such as FILE
  bool required = false;
  std::vector<std::string> choices;  // for a string; empty: any
  bool splits_at_commas = true;      // for a list that a named option takes
};
using Options = std::vector<Option>;

struct Usage {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Options> options;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual Usage usage() = 0;
  // Called once the options are filled in. `UsageError` gives exit status 2, anything else 1.
  virtual void run() = 0;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// In the order of the help text.
std::vector<std::unique_ptr<Command>> command_list();

}  // namespace kvant::core::command
