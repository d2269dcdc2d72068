flatc = find_program('flatc', native: true, required: get_option('tflite'))
with_tflite = flatc.found() and cpp.has_header('flatbuffers/flatbuffers.h', required: get_option('tflite'))
if not with_tflite
  subdir_done()
endif
enabled_formats.set('KVANT_WITH_TFLITE', 1)

tflite_schema = custom_target(
  'tflite-schema',
  input: 'schema.fbs',
  output: 'schema_generated.h',
  command: [flatc, '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'],
)

minizip = dependency('minizip', required: get_option('tflite_labels'))
core_dependencies += minizip
enabled_formats.set('KVANT_WITH_MINIZIP', minizip.found())

generated_headers += tflite_schema
setup_sources += files(
  'appended_files.cpp',
  'arithmetic_operators.cpp',
  'control_operators.cpp',
  'custom_options.cpp',
  'detection_operators.cpp',
  'model_file.cpp',
  'moving_operators.cpp',
  'operation.cpp',
  'operator_table.cpp',
  'random_operators.cpp',
  'recurrent_operators.cpp',
  'signal_operators.cpp',
  'sparse_tensor.cpp',
  'stablehlo_operators.cpp',
  'tflite_importer.cpp',
  'translation.cpp',
  'weighted_operators.cpp',
  'weights.cpp',
)
