#include "Applications/command/command_list.h"

namespace kvant::core::command {

std::vector<std::unique_ptr<Command>> command_list() {
  std::vector<std::unique_ptr<Command>> list;
  list.push_back(make_run_command());
#ifdef KVANT_WITH_GENERATION
  list.push_back(make_generate_command());
#endif
  list.push_back(make_bench_command());
  list.push_back(make_convert_command());
  list.push_back(make_quantize_command());
  list.push_back(make_compare_command());
  list.push_back(make_info_command());
  list.push_back(make_backends_command());
  return list;
}

}  // namespace kvant::core::command
