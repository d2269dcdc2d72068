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
  'command/output_folder.cpp',
  'command/output_guard.cpp',
  'command/outputs.cpp',
  'command/pictures.cpp',
  'command/progress_bar.cpp',
  'command/quantize.cpp',
  'command/profile.cpp',
  'command/report.cpp',
  'command/run.cpp',
  'command/sample_files.cpp',
  'command/spool.cpp',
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
  link_args: link_flags,
  override_options: size_options,
  install: true,
)

install_man('command/kvant.1')
install_data(
  'command/completion.bash',
  rename: 'kvant',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)

# The example apps see only the installed headers, and are not installed themselves.
examples = {}
foreach name, sources : {
  'classify': ['classifier/classify.c'],
  'detect': ['detector/detect.cpp', 'detector/drawing.cpp', 'detector/png_file.cpp', 'detector/yolo.cpp'],
  'saved_weights': ['saved_weights/saved_weights.cpp'],
}
  examples += {name: executable(
    name,
    sources,
    dependencies: [kvant_dep, picture],
    override_options: ['cpp_std=c++17'],
    build_by_default: not meson.is_subproject(),
  )}
endforeach
