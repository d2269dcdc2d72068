subdir('gstreamer')

cli11 = dependency('CLI11', required: get_option('command'))
if not cli11.found()
  subdir_done()
endif

# Each kind of input file but .npy needs libraries, and can be switched off.
input_dependencies = []
input_defines = []

picture_libraries = []
with_pictures = true
foreach name : ['libjpeg', 'libpng', 'libwebp', 'libwebpdemux', 'libexif', 'stb']
  picture_libraries += dependency(name, required: get_option('pictures'), include_type: 'system')
  with_pictures = with_pictures and picture_libraries[-1].found()
endforeach
if with_pictures
  picture_sources = files(
    'picture/bmp.c',
    'picture/drawing.c',
    'picture/jpeg.c',
    'picture/picture.c',
    'picture/png.c',
    'picture/webp.c',
  )
  picture = declare_dependency(
    link_with: static_library('picture', picture_sources, include_directories: api_include, dependencies: picture_libraries),
    dependencies: picture_libraries,
  )
  input_dependencies += picture
  input_defines += '-DKVANT_WITH_PICTURES'
endif

foreach kind, name : {'sound': 'sndfile', 'npz': 'minizip'}
  input_library = dependency(name, required: get_option(kind))
  if input_library.found()
    input_dependencies += input_library
    input_defines += '-DKVANT_WITH_' + kind.to_upper()
  endif
endforeach

command_sources = files(
  'command/app_runner.cpp',
  'command/backends.cpp',
  'command/bench.cpp',
  'command/command_list.cpp',
  'command/common_options.cpp',
  'command/compare.cpp',
  'command/convert.cpp',
  'command/findings.cpp',
  'command/info.cpp',
  'command/input/arrays.cpp',
  'command/input/batch_probe.cpp',
  'command/input/inputs.cpp',
  'command/input/npz.cpp',
  'command/input/pictures.cpp',
  'command/input/sample_files.cpp',
  'command/input/sample_folder.cpp',
  'command/input/sound_file.cpp',
  'command/input/sounds.cpp',
  'command/output_folder.cpp',
  'command/output_guard.cpp',
  'command/outputs.cpp',
  'command/profile.cpp',
  'command/progress_bar.cpp',
  'command/quantize.cpp',
  'command/quantize_report.cpp',
  'command/report.cpp',
  'command/run.cpp',
  'command/spool.cpp',
)

if with_generation
  command_sources += files('command/bench_tokens.cpp', 'command/generate.cpp', 'command/input/text_samples.cpp')
  input_dependencies += generation
  input_defines += '-DKVANT_WITH_GENERATION'
endif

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
  link_with: api_part,
  include_directories: api_include,
  cpp_args: input_defines,
  dependencies: [core, input_dependencies],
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

if not with_pictures
  subdir_done()
endif

# The example apps see only the installed headers, and are not installed themselves.
examples = {}
foreach name, sources : {
  'classify': ['classifier/classify.c'],
  'detect': ['detector/detect.cpp', 'detector/png_file.cpp'],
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
