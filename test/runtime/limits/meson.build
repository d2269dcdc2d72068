suites += {'limits': files(
  'limits_test.cpp',
  'memory_limit_test.cpp',
)}
