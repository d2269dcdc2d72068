suites += {'lowering': files(
  'attention_passes_test.cpp',
  'code_passes_test.cpp',
  'float_passes_test.cpp',
  'lowering_fixture.cpp',
  'winograd_test.cpp',
)}
