api_sources = files(
  'compare_api.cpp',
  'entry.cpp',
  'frame_api.cpp',
  'function_api.cpp',
  'guard.cpp',
  'labels_api.cpp',
  'model_api.cpp',
  'profile_api.cpp',
  'quantize_api.cpp',
  'recognizer_api.cpp',
  'runner_api.cpp',
  'runner_handle.cpp',
  'samples.cpp',
  'tensor_api.cpp',
  'tensor_file_api.cpp',
)
api_include = include_directories('include')

api_part = static_library(
  'kvant-api',
  api_sources,
  cpp_args: [version_define] + whole_program_flags + (optimized ? small_code_flags : []),
  include_directories: [api_include, root_include],
  gnu_symbol_visibility: 'inlineshidden',
  override_options: size_options + ['unity_size=100'],  # never filled: see the root's meson.build
)

exports = meson.current_source_dir() / 'exports.map'
kvant_library = library(
  'kvant',
  link_whole: [api_part] + core_parts,
  dependencies: core_dependencies,
  # nodelete: after dlclose, the workers of a runner that was not freed still need their code.
  link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + exports] + link_flags + whole_program_link_flags,
  link_depends: exports,
  soversion: 0,
  install: true,
  # A wheel holds no links, so there the file itself has the name that the loader asks for.
  kwargs: get_option('wheel') ? library_place : {'version': meson.project_version()},
)

# All that an app sees, in this tree or with Kvant as its Meson subproject.
kvant_dep = declare_dependency(link_with: kvant_library, include_directories: api_include)
meson.override_dependency('kvant', kvant_dep)

install_headers('include/kvant/kvant.h', 'include/kvant/kvant.hpp', subdir: 'kvant')
install_headers(
  'include/kvant/cpp/error.hpp',
  'include/kvant/cpp/frame.hpp',
  'include/kvant/cpp/model.hpp',
  'include/kvant/cpp/quantize.hpp',
  'include/kvant/cpp/recognizer.hpp',
  'include/kvant/cpp/runner.hpp',
  'include/kvant/cpp/settings.hpp',
  'include/kvant/cpp/tensor.hpp',
  'include/kvant/cpp/tensor_files.hpp',
  'include/kvant/cpp/tensor_functions.hpp',
  subdir: 'kvant/cpp',
)

# Plain flags, not packages: an app that links the shared library needs none of these installed.
static_link_flags = ['-lxxhash', '-liniparser', '-lstdc++', '-lm', '-ldl', '-pthread']
if needs_libatomic
  static_link_flags += '-latomic'
endif
if is_variable('minizip') and minizip.found()
  static_link_flags += ['-lminizip', '-lz']
endif

import('pkgconfig').generate(
  name: 'kvant',
  description: 'Runs quantized neural networks on embedded Linux',
  libraries: ['-L${libdir}', '-lkvant'],
  libraries_private: static_link_flags,
)

cmake_values = {
  'VERSION': meson.project_version(),
  'POINTER_BYTES': cpp.sizeof('void*'),
  'LIBRARY': get_option('default_library') == 'static' ? 'libkvant.a' : 'libkvant.so',
  'LIBDIR': get_option('prefix') / get_option('libdir'),
  'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
}
foreach name : ['kvant-config.cmake', 'kvant-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake' / 'kvant',
  )
endforeach

subdir('generation')
