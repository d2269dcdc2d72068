test_support_sources = files(
  'support/gguf_writer.cpp',
  'support/language_model.cpp',
  'support/random.cpp',
  'support/running.cpp',
  'support/scratch_folder.cpp',
  'support/seeds.cpp',
  'support/values.cpp',
)

# Each folder adds its suite: a name and its sources.
suites = {}
subdir('backends')
subdir('tensor')
subdir('layers')
subdir('graph')
subdir('graph/lowering')
subdir('graph/properties')
subdir('serialization')
subdir('serialization/gguf')
subdir('serialization/ini')
subdir('serialization/onnx')
subdir('serialization/tflite')
subdir('image')
subdir('runtime')
subdir('runtime/functions')
subdir('runtime/limits')
subdir('vision')
subdir('quantization')
subdir('api')

# Test code is not timed, and unoptimized it builds in half the time.
test_options = ['optimization=0']
test_support = declare_dependency(
  link_with: static_library(
    'kvant-test-support',
    test_support_sources,
    dependencies: [core, gtest],
    override_options: ['optimization=1'],
  ),
  dependencies: [core, gtest],
)

source_folder_define = '-DKVANT_SOURCE_FOLDER="@0@"'.format(meson.project_source_root())
foreach name, sources : suites
  test(
    name,
    executable(
      name + '_test',
      sources,
      cpp_args: name == 'onnx' ? source_folder_define : [],
      dependencies: [test_support, name == 'api' ? kvant_dep : []],
      override_options: test_options,
    ),
    protocol: 'gtest',
    timeout: 900,
  )
endforeach

subdir('applications')
subdir('bindings')
subdir('docs')
subdir('generation')
subdir('serialization/format')
subdir('runtime/host')
subdir('api/service')
subdir('fuzz')

if not cuda_option.disabled()
  subdir('backends/cuda')
endif
