setup_sources += files(
  'backend_list.cpp',
  'frames/components.cpp',
  'frames/frame.cpp',
  'load.cpp',
  'model.cpp',
  'settings.cpp',
  'tensor_functions.cpp',
)

compute_sources += files(
  'frames/resample.cpp',
  'program.cpp',
  'runner.cpp',
)
