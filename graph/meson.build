setup_sources += files(
  'graph.cpp',
  'memory_plan.cpp',
  'settle.cpp',
  'topology.cpp',
)
subdir('lowering')
