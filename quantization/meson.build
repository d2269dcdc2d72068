setup_sources += files(
  'activations.cpp',
  'agreement.cpp',
  'blame.cpp',
  'calibration.cpp',
  'comparison.cpp',
  'covariance.cpp',
  'descent.cpp',
  'equalization.cpp',
  'forms.cpp',
  'kept_layers.cpp',
  'language_model.cpp',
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
  'rounding.cpp',
)
