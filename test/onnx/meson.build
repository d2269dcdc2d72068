if has_onnx
  suites += {'onnx': files(
    'onnx_file_test.cpp',
    'onnx_models_test.cpp',
    'onnx_standard_test.cpp',
    'onnx_writer.cpp',
  )}
endif
