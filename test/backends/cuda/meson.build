# The module's own sources, built for the CPU against the stand-in. It is never installed.
stand_in_module = shared_module(
  'kvant-cuda-stand-in',
  cuda_host_sources,
  files('stand_in/runtime.cpp'),
  link_whole: static_library(
    'kvant-cuda-stand-in-kernels',
    cuda_kernel_sources,
    files('stand_in/block.cpp', 'stand_in/fiber.cpp', 'stand_in/warp.cpp'),
    # Sums wrap around on a GPU.
    cpp_args: '-fwrapv',
    include_directories: [root_include, 'stand_in'],
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['optimization=2'],
  ),
  cpp_args: cuda_module_args,
  include_directories: 'stand_in',
  dependencies: core,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: test_options,
)

other_version_module = shared_module(
  'kvant-cuda-other-version',
  'other_version_module.cpp',
  include_directories: root_include,
  override_options: test_options,
)

cuda_test = executable(
  'cuda_test',
  files(
    'cases.cpp',
    'corpus_test.cpp',
    'execution_test.cpp',
    'failure_test.cpp',
    'layers_test.cpp',
    'products_test.cpp',
    '../../functions/fake_quantize_suite.cpp',
  ),
  dependencies: test_support,
  override_options: test_options,
)

cuda_test_environment = {
  'KVANT_CUDA_MODULE': stand_in_module.full_path(),
  'KVANT_OTHER_VERSION_MODULE': other_version_module.full_path(),
  'KVANT_CORPUS': meson.project_source_root() / '../shared/corpus',
}
foreach name, filter : {'cuda-stand-in': '-CudaCorpus.*', 'cuda-stand-in-corpus': 'CudaCorpus.*'}
  test(
    name,
    cuda_test,
    args: '--gtest_filter=' + filter,
    env: cuda_test_environment,
    depends: [stand_in_module, other_version_module],
    protocol: 'gtest',
    timeout: 900,
  )
endforeach
