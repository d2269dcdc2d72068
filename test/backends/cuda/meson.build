# The module's own sources, built for the CPU against the stand-in. It is never installed.
stand_in_modules = {}
foreach name, sanitizers : {'stand-in': [], 'sanitized-stand-in': ['-fsanitize=address', '-g1']}
  kernels = static_library(
    'kvant-cuda-@0@-kernels'.format(name),
    cuda_kernel_sources,
    files('stand_in/block.cpp', 'stand_in/fiber.cpp', 'stand_in/warp.cpp'),
    # Sums wrap around on a GPU.
    cpp_args: ['-fwrapv', sanitizers],
    include_directories: [root_include, 'stand_in'],
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['optimization=2'],
    build_by_default: false,
  )
  stand_in_modules += {name: shared_module(
    'kvant-cuda-' + name,
    cuda_host_sources,
    files('stand_in/runtime.cpp'),
    link_whole: kernels,
    cpp_args: [version_define, sanitizers],
    link_args: cuda_link_flags + sanitizers,
    include_directories: 'stand_in',
    dependencies: core,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: test_options,
    build_by_default: sanitizers.length() == 0,
  )}
endforeach
stand_in_module = stand_in_modules['stand-in']

other_version_module = shared_module(
  'kvant-cuda-other-version',
  'other_version_module.cpp',
  include_directories: root_include,
  override_options: test_options,
)

cuda_test = executable(
  'cuda_test',
  backend_suite_sources,
  files(
    'cases.cpp',
    'check_test.cpp',
    'common_suites_test.cpp',
    'corpus_test.cpp',
    'execution_test.cpp',
    'failure_test.cpp',
    'layers_test.cpp',
    'gemm_test.cpp',
    'guest_test.cpp',
    'host.cpp',
    'transformer_test.cpp',
    '../../runtime/functions/fake_quantize_suite.cpp',
  ),
  cpp_args: source_folder_define,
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

modules_at_exit = {'exit-with-stand-in': stand_in_module}
if cuda_runtime.found()
  modules_at_exit += {'exit-with-cuda': cuda_module}
endif
foreach name, module : modules_at_exit
  test(
    name,
    host_test,
    args: '--gtest_filter=ExitHandler.*',
    env: {'KVANT_CUDA_MODULE': module.full_path()},
    depends: module,
    protocol: 'gtest',
    timeout: 900,
  )
endforeach

# For scripts/check-gpu.
if cuda_runtime.found()
  executable(
    'gpu_benchmark',
    'benchmarks/gpu_benchmark.cpp',
    'cases.cpp',
    dependencies: test_support,
    override_options: test_options,
  )
  cublas = cpp.find_library('cublasLt', dirs: toolkit_library_folders, required: false)
  if cublas.found() and cpp.has_header('cublasLt.h', dependencies: cuda_runtime)
    executable('cublas_benchmark', 'benchmarks/cublas_benchmark.cpp', dependencies: [cuda_runtime, cublas, core_dependencies])
  endif
endif
