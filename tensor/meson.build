setup_sources += files(
  'error.cpp',
  'memory_budget.cpp',
  'quantized_tensor.cpp',
  'real_range.cpp',
  'tensor.cpp',
)

compute_sources += files(
  'bytes.cpp',
  'cancellation.cpp',
  'dtype.cpp',
  'float_mode.cpp',
  'quant_params.cpp',
  'shape.cpp',
  'strided_copy.cpp',
  'tensor_type.cpp',
  'unary_array.cpp',
)
