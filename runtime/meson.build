setup_sources += files(
  'backend_list.cpp',
  'load.cpp',
  'model.cpp',
  'settings.cpp',
  'tensor_functions.cpp',
)

compute_sources += files(
  'program.cpp',
  'runner.cpp',
)
