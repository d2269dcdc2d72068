#pragma once

#include "Applications/command/command.h"

// Each is defined in the file of its name.
namespace kvant::core::command {

std::unique_ptr<Command> make_backends_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_compare_command();
std::unique_ptr<Command> make_convert_command();
std::unique_ptr<Command> make_generate_command();
std::unique_ptr<Command> make_info_command();
std::unique_ptr<Command> make_quantize_command();
std::unique_ptr<Command> make_run_command();

}  // namespace kvant::core::command
