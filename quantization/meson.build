setup_sources += files(
  'activations.cpp',
  'calibration.cpp',
  'comparison.cpp',
  'probe.cpp',
  'quantizer.cpp',
  'samples.cpp',
  'treatment.cpp',
  'weight_codes.cpp',
  'weights.cpp',
)

compute_sources += files(
  'histogram.cpp',
)
