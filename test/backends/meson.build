# Each backend instantiates this suite.
backend_suite_sources = files(
  'backend_suite.cpp',
  'product_cases.cpp',
  'stream_cases.cpp',
)

suites += {'cpu': backend_suite_sources + files(
  'avx2_limits_test.cpp',
  'byte_table_test.cpp',
  'screening_test.cpp',
  'cpu_backend_test.cpp',
  'cpu_passes_test.cpp',
  'thread_pool_test.cpp',
  'processors_test.cpp',
)}
