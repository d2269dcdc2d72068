suites += {'quantization': files('quantizer_test.cpp')}
