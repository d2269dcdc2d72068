hosts_blas = shared_library('openblas', 'hosts_blas.c', soversion: 0)

# What a process does only once, and what happens as it ends. Each test has a process of its own.
host_test = executable(
  'host_test',
  files('blas_test.cpp', 'exit_test.cpp', 'thread_limit_test.cpp'),
  cpp_args: [
    '-DKVANT_OPENBLAS="@0@"'.format(openblas_path),
    '-DKVANT_HOSTS_BLAS="@0@"'.format(hosts_blas.full_path()),
  ],
  link_args: '-Wl,--wrap=pthread_create',
  dependencies: test_support,
  override_options: test_options,
)
test(
  'host',
  host_test,
  # QEMU starts no thread after a fork, and has threads of its own.
  args: meson.is_cross_build() ? ['--gtest_filter=*ByDefault*'] : [],
  env: {'KVANT_CUDA_MODULE': 'none'},
  depends: hosts_blas,
  protocol: 'gtest',
  timeout: 900,
)

test('jetson', find_program('jetson_test.sh'))
