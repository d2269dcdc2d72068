suites += {'runtime': files(
  'runner_test.cpp',
)}
