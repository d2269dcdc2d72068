setup_sources += files(
  'graph.cpp',
  'memory_plan.cpp',
  'optimizing/compose_tables.cpp',
  'settle.cpp',
  'subgraph.cpp',
  'topology.cpp',
  'work.cpp',
)
subdir('lowering')
