setup_sources += files(
  'builder.cpp',
  'graph.cpp',
  'memory_plan.cpp',
  'optimizing/compose_tables.cpp',
  'refusals.cpp',
  'settle.cpp',
  'subgraph.cpp',
  'topology.cpp',
  'work.cpp',
)
subdir('lowering')
