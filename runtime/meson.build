setup_sources += files(
  'backend_list.cpp',
  'model.cpp',
)

compute_sources += files(
  'program.cpp',
  'runner.cpp',
)
