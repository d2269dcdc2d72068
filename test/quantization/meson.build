suites += {'quantization': files('precision_test.cpp', 'quantizer_test.cpp', 'rounding_test.cpp')}
