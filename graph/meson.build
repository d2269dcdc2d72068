setup_sources += files(
  'graph.cpp',
  'memory_plan.cpp',
  'settle.cpp',
  'topology.cpp',
  'lowering/lower.cpp',
  'lowering/unroll_recurrent.cpp',
)
