if has_onnx
  suites += {'onnx': files(
    'onnx_attention_test.cpp',
    'onnx_control_test.cpp',
    'onnx_file_test.cpp',
    'onnx_low_bit_test.cpp',
    'onnx_ml_test.cpp',
    'onnx_models_test.cpp',
    'onnx_numbers_test.cpp',
    'onnx_operators_test.cpp',
    'onnx_random_test.cpp',
    'onnx_signal_test.cpp',
    'onnx_standard_test.cpp',
    'onnx_vision_test.cpp',
    'onnx_writer.cpp',
  )}
endif
