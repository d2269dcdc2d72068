setup_sources += files(
  'binary.cpp',
  'convert.cpp',
  'convolution.cpp',
  'fake_quantize.cpp',
  'layer.cpp',
  'layer_list.cpp',
  'matmul.cpp',
  'merge.cpp',
  'normalization.cpp',
  'pooling.cpp',
  'product.cpp',
  'real_kernel.cpp',
  'reduce.cpp',
  'resize.cpp',
  'signature.cpp',
  'softmax.cpp',
  'unary.cpp',
  'window.cpp',
)

compute_sources += files(
  'product_reference.cpp',
)
