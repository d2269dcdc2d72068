suites += {'image': files('frame_test.cpp')}
