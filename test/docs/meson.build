if has_onnx and with_tflite
  operator_table = executable('operator_table', 'operator_table.cpp', dependencies: core)
  operators_page = files('../../docs/operators.md')
  test('operator-table', operator_table, args: ['--check', operators_page])
  if not meson.is_cross_build()
    run_target('operator-table', command: [operator_table, '--write', operators_page])
  endif
endif
