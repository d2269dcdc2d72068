stb = dependency('stb', required: get_option('command'))
cli11 = dependency('CLI11', required: get_option('command'))
if not (stb.found() and cli11.found())
  subdir_done()
endif

picture = declare_dependency(
  link_with: static_library('picture', 'picture/picture.c', dependencies: stb),
  dependencies: stb,
)

command_sources = files(
  'command/backends.cpp',
  'command/bench.cpp',
  'command/command_list.cpp',
  'command/common_options.cpp',
  'command/convert.cpp',
  'command/compare.cpp',
  'command/info.cpp',
  'command/inputs.cpp',
  'command/outputs.cpp',
  'command/pictures.cpp',
  'command/progress_bar.cpp',
  'command/quantize.cpp',
  'command/profile.cpp',
  'command/report.cpp',
  'command/run.cpp',
  'command/sample_files.cpp',
)

# The parser is large and runs once, so it is built for a short compile.
command_parser = static_library(
  'kvant-command-parser',
  'command/main.cpp',
  cpp_args: version_define,
  include_directories: root_include,
  dependencies: cli11,
  override_options: optimized ? ['optimization=1'] : [],
)

kvant_command = executable(
  'kvant',
  command_sources,
  link_whole: command_parser,
  dependencies: [core, picture],
  link_args: '-Wl,--gc-sections',
  override_options: size_options,
  install: true,
)
