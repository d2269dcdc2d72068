setup_sources += files(
  'block_matmuls.cpp',
  'body_shapes.cpp',
  'builder.cpp',
  'capacities.cpp',
  'graph.cpp',
  'memory_plan.cpp',
  'optimizing/compose_tables.cpp',
  'partial_shapes.cpp',
  'refusals.cpp',
  'shape_inference.cpp',
  'subgraph.cpp',
  'use_def.cpp',
  'work.cpp',
)
subdir('lowering')
