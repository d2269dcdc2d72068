suites += {'lowering': files(
  'code_passes_test.cpp',
  'float_passes_test.cpp',
  'lowering_fixture.cpp',
)}
