setup_sources += files(
  'activations.cpp',
  'comparison.cpp',
  'probe.cpp',
  'quantizer.cpp',
  'samples.cpp',
  'treatment.cpp',
  'weight_codes.cpp',
  'weights.cpp',
)

compute_sources += files(
  'calibration.cpp',
  'histogram.cpp',
)
