suites += {'properties': files(
  'dynamic_shapes_test.cpp',
  'growing_network.cpp',
  'lowering_test.cpp',
  'partial_shapes_test.cpp',
  'random_layers.cpp',
  'same_bytes_test.cpp',
)}
