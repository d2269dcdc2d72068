# Each backend instantiates this suite.
backend_suite_sources = files(
  'attention_cases.cpp',
  'backend_suite.cpp',
  'gemm_cases.cpp',
  'language_cases.cpp',
  'stream_cases.cpp',
)

suites += {'cpu': backend_suite_sources + files(
  'cpu/avx2_limits_test.cpp',
  'cpu/byte_table_test.cpp',
  'cpu/saturation_check_test.cpp',
  'cpu/cpu_backend_test.cpp',
  'cpu/cpu_passes_test.cpp',
  'cpu/thread_pool_test.cpp',
  'cpu/winograd_test.cpp',
  'cpu/processors_test.cpp',
)}
