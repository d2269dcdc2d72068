suites += {'runtime': files(
  'cache_test.cpp',
  'runner_test.cpp',
)}
