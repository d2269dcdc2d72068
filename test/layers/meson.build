suites += {'layers': files(
  'arithmetic_test.cpp',
  'attention_test.cpp',
  'fourier_test.cpp',
  'long_sum_test.cpp',
  'moving_test.cpp',
  'picking_test.cpp',
  'gemm_test.cpp',
  'recurrent_test.cpp',
  'unary_test.cpp',
)}
