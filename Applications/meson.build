command_sources = files(
  'command/backends.cpp',
  'command/bench.cpp',
  'command/command_list.cpp',
  'command/common_options.cpp',
  'command/convert.cpp',
  'command/info.cpp',
  'command/inputs.cpp',
  'command/report.cpp',
  'command/run.cpp',
)

# The parser is large and runs once, so it is built for a short compile.
command_parser = static_library(
  'kvant-command-parser',
  'command/main.cpp',
  cpp_args: '-DKVANT_VERSION_TEXT="@0@"'.format(meson.project_version()),
  include_directories: root_include,
  dependencies: cli11,
  override_options: optimized ? ['optimization=1'] : [],
)

kvant_command = executable(
  'kvant',
  command_sources,
  link_whole: command_parser,
  dependencies: core,
  link_args: '-Wl,--gc-sections',
  override_options: optimized ? ['optimization=s'] : [],
  install: true,
)
