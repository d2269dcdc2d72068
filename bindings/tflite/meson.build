lite_exports = meson.current_source_dir() / 'exports.map'
lite_include = include_directories('include')

lite_library = shared_library(
  'kvant-tflite',
  files('c_api.cpp', 'interpreter.cpp', 'model_source.cpp', 'port.cpp'),
  include_directories: [lite_include, root_include],
  dependencies: kvant_dep,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + lite_exports] + link_flags,
  link_depends: lite_exports,
  override_options: size_options + ['unity_size=100'],
  soversion: 0,
  install: true,
  kwargs: library_place,
)
kvant_tflite_dep = declare_dependency(link_with: lite_library, include_directories: lite_include)
meson.override_dependency('kvant-tflite', kvant_tflite_dep)

install_headers('include/kvant/tflite.h', subdir: 'kvant')
import('pkgconfig').generate(
  name: 'kvant-tflite',
  description: 'The C interface of TensorFlow Lite, on Kvant',
  libraries: ['-L${libdir}', '-lkvant-tflite'],
)
