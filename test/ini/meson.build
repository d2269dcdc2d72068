suites += {'ini': files(
  'ini_file_test.cpp',
  'nntrainer_tensor_test.cpp',
  'settings_test.cpp',
)}
