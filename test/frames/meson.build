suites += {'frames': files('frame_test.cpp')}
