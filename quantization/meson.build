setup_sources += files(
  'activations.cpp',
  'agreement.cpp',
  'calibration.cpp',
  'comparison.cpp',
  'precision.cpp',
  'probe.cpp',
  'quantizer.cpp',
  'samples.cpp',
  'spell_out_attention.cpp',
  'treatment.cpp',
  'weight_codes.cpp',
  'weights.cpp',
)

compute_sources += files(
  'histogram.cpp',
)
