setup_sources += files(
  'backend_list.cpp',
  'load.cpp',
  'model.cpp',
  'tensor_functions.cpp',
)

compute_sources += files(
  'program.cpp',
  'runner.cpp',
)
