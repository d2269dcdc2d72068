suites += {'api': files('api_test.cpp')}
