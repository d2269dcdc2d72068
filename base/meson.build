setup_sources += files(
  'error.cpp',
  'memory_budget.cpp',
)

compute_sources += files(
  'bytes.cpp',
  'cancellation.cpp',
  'eviction.cpp',
  'float_mode.cpp',
  'mapping.cpp',
)
