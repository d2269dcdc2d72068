suites += {'vision': files('decoder_test.cpp')}
