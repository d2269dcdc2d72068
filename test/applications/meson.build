# These start the programs as a user does, so they need a machine that can run them.
if is_variable('examples') and not meson.is_cross_build()
  test(
    'applications',
    find_program('python3'),
    args: ['-B', files('applications_test.py')],
    depends: [kvant_command, examples['classify'], examples['detect'], examples['saved_weights']],
    env: {
      'PROGRAMS': meson.project_build_root() / 'Applications',
      'WITH_INI': enabled_formats.has('KVANT_WITH_INI') ? 'yes' : '',
    },
    timeout: 300,
  )
  if enabled_formats.has('KVANT_WITH_INI')
    running_total = executable('running_total', 'running_total.cpp', dependencies: core, override_options: test_options)
    test(
      'files',
      find_program('python3'),
      args: ['-B', files('files_test.py')],
      depends: [kvant_command, examples['detect'], running_total],
      env: {
        'RUNNING_TOTAL': running_total.full_path(),
        'PROGRAMS': meson.project_build_root() / 'Applications',
        'WITH_ONNX': enabled_formats.has('KVANT_WITH_ONNX') ? 'yes' : '',
        'WITH_SANITIZER': get_option('b_sanitize') != 'none' ? 'yes' : '',
      },
      timeout: 300,
    )
    test(
      'inputs',
      find_program('python3'),
      args: ['-B', files('inputs_test.py')],
      depends: kvant_command,
      env: {
        'PROGRAMS': meson.project_build_root() / 'Applications',
        'WITH_ONNX': enabled_formats.has('KVANT_WITH_ONNX') ? 'yes' : '',
        'WITH_SOUND': '-DKVANT_WITH_SOUND' in input_defines ? 'yes' : '',
        'WITH_NPZ': '-DKVANT_WITH_NPZ' in input_defines ? 'yes' : '',
      },
      timeout: 300,
    )
    test(
      'quantizing',
      find_program('python3'),
      args: ['-B', files('quantizing_test.py')],
      depends: [kvant_command, running_total],
      env: {
        'RUNNING_TOTAL': running_total.full_path(),
        'PROGRAMS': meson.project_build_root() / 'Applications',
      },
      timeout: 300,
    )
  endif
endif
