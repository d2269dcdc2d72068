suites += {'functions': files(
  'fake_quantize_suite.cpp',
  'tensor_functions_test.cpp',
)}
