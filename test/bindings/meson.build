# `scripts/test-python` runs the tests here. The C program is built too, so that it is linted.
if is_variable('kvant_tflite_dep')
  executable('tflite_program', 'tflite_program.c', dependencies: kvant_tflite_dep, build_by_default: false)
endif
