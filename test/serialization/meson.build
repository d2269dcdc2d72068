suites += {'serialization': files(
  'files_test.cpp',
  'kvant_file_test.cpp',
)}
