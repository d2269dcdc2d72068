setup_sources += files(
  'components.cpp',
  'frame.cpp',
)

compute_sources += files(
  'resample.cpp',
)
