suites += {'tensor': files(
  'math_test.cpp',
  'quantization_test.cpp',
)}
