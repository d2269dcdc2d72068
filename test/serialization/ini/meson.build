ini_tests = files(
  'ini_file_test.cpp',
  'nntrainer_tensor_test.cpp',
  'nntrainer_variants_test.cpp',
  'settings_test.cpp',
)
if get_option('ini').allowed()
  ini_tests += files('ini_model_test.cpp')
endif
suites += {'ini': ini_tests}
