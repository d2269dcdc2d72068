# These link the entry points statically, so that the library's calls to the system can be made to fail.
service_support = declare_dependency(
  link_with: [
    static_library(
      'kvant-test-networks',
      'networks.cpp',
      dependencies: test_support,
      override_options: test_options,
    ),
    api_part,
  ],
  include_directories: api_include,
  dependencies: test_support,
)

# Small, since CI also builds it with ThreadSanitizer.
test(
  'threads',
  executable('threads_test', 'cancel_test.cpp', 'threads_test.cpp', dependencies: service_support, override_options: test_options),
  protocol: 'gtest',
  timeout: 900,
)

service_sources = files(
  'arguments_test.cpp',
  'calls.cpp',
  'endurance_test.cpp',
  'exhaustion_test.cpp',
  'guest_test.cpp',
  'saving_test.cpp',
  'app.cpp',
  'system.cpp',
)
if has_onnx
  service_sources += files('../../serialization/onnx/onnx_writer.cpp')
endif
if with_tflite
  service_sources += [tflite_schema] + files('../../serialization/tflite/tflite_writer.cpp')
endif

wrapped = []
foreach name : ['fchmod', 'flock', 'fsync', 'mmap64', 'munmap', 'open64', 'pthread_create', 'read', 'rename', 'write']
  wrapped += '-Wl,--wrap=' + name
endforeach

test(
  'service',
  executable(
    'service_test',
    service_sources,
    cpp_args: source_folder_define,
    link_args: wrapped,
    dependencies: service_support,
    override_options: test_options,
  ),
  # QEMU is too slow for the first two, has memory of its own, and starts no thread after a fork.
  args: meson.is_cross_build() ? ['--gtest_filter=-Endurance.*:Exhaustion.*:*Fork'] : [],
  env: get_option('default_library') == 'shared' ? {'KVANT_TEST_LIBRARY': kvant_library.full_path()} : {},
  depends: kvant_library,
  protocol: 'gtest',
  timeout: 900,
)
