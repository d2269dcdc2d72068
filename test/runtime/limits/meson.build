suites += {'limits': files(
  'eviction_test.cpp',
  'limits_test.cpp',
  'memory_limit_test.cpp',
)}
