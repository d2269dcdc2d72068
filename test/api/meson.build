suites += {'api': files('api_test.cpp', 'quantizing_test.cpp')}
