setup_sources += files(
  'quantized_tensor.cpp',
  'real_range.cpp',
  'tensor.cpp',
)

compute_sources += files(
  'block_format.cpp',
  'block_types.cpp',
  'dtype.cpp',
  'elements.cpp',
  'quant_params.cpp',
  'shape.cpp',
  'strided_copy.cpp',
  'tensor_type.cpp',
  'two_bit_codes.cpp',
  'unary_array.cpp',
)
