has_onnx = cpp.has_header('protozero/pbf_reader.hpp', required: get_option('onnx'))
if has_onnx
  enabled_formats.set('KVANT_WITH_ONNX', true)
  setup_sources += files(
    'attention.cpp',
    'control_operators.cpp',
    'einsum.cpp',
    'elementwise_operators.cpp',
    'functions.cpp',
    'fused_operators.cpp',
    'messages.cpp',
    'ml_operators.cpp',
    'movement_operators.cpp',
    'node_order.cpp',
    'onnx_importer.cpp',
    'operators.cpp',
    'matmul_operators.cpp',
    'quantized_operators.cpp',
    'random_operators.cpp',
    'recurrent_operators.cpp',
    'reduction_operators.cpp',
    'sampling_operators.cpp',
    'selection_operators.cpp',
    'sequence_operators.cpp',
    'signal_operators.cpp',
    'spatial_operators.cpp',
    'tensor_reader.cpp',
    'transformer_operators.cpp',
    'translation.cpp',
    'tree_operators.cpp',
  )
endif
