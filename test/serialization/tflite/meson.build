if with_tflite
  suites += {'tflite': [tflite_schema] + files(
    'file_test.cpp',
    'operators_test.cpp',
    'signal_test.cpp',
    'signatures_test.cpp',
    'stablehlo_test.cpp',
    'tflite_writer.cpp',
  )}
endif
