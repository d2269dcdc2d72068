suites += {'tensor': files(
  'block_format_test.cpp',
  'math_test.cpp',
  'quantization_test.cpp',
)}
