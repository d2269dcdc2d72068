hosts_blas = shared_library('openblas', 'hosts_blas.c', soversion: 0)

# What a process does only once, and what happens as it ends. Each test has a process of its own.
test(
  'host',
  executable(
    'host_test',
    files('blas_test.cpp'),
    cpp_args: [
      '-DKVANT_OPENBLAS="@0@"'.format(openblas_path),
      '-DKVANT_HOSTS_BLAS="@0@"'.format(hosts_blas.full_path()),
    ],
    dependencies: test_support,
    override_options: test_options,
  ),
  # QEMU starts no thread after a fork, and has threads of its own.
  args: meson.is_cross_build() ? ['--gtest_filter=*ByDefault*'] : [],
  depends: hosts_blas,
  protocol: 'gtest',
  timeout: 900,
)
