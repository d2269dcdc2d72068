google_benchmark = dependency('benchmark', required: get_option('benchmarks'))
if google_benchmark.found()
  benchmark(
    'kernels',
    executable('kernel_benchmark', 'kernel_benchmark.cpp', dependencies: [core, google_benchmark], build_by_default: false),
    timeout: 600,
  )
endif

executable('resize_benchmark', 'resize_benchmark.cpp', dependencies: kvant_dep, build_by_default: false)
