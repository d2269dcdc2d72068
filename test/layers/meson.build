suites += {'layers': files(
  'unary_test.cpp',
)}
