# These start the programs as a user does, so they need a machine that can run them.
if is_variable('kvant_command') and not meson.is_cross_build()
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
    test(
      'quantizing',
      find_program('python3'),
      args: ['-B', files('quantizing_test.py')],
      depends: kvant_command,
      env: {'PROGRAMS': meson.project_build_root() / 'Applications'},
      timeout: 300,
    )
  endif
endif
