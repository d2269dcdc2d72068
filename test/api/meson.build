suites += {'api': files('api_test.cpp', 'entries_test.cpp', 'quantizing_test.cpp')}
