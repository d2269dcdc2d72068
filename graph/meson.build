setup_sources += files(
  'builder.cpp',
  'graph.cpp',
  'memory_plan.cpp',
  'optimizing/compose_tables.cpp',
  'refusals.cpp',
  'shape_inference.cpp',
  'subgraph.cpp',
  'use_def.cpp',
  'work.cpp',
)
subdir('lowering')
