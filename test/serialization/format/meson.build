test(
  'format',
  executable(
    'format_test',
    'format_test.cpp',
    cpp_args: source_folder_define,
    dependencies: test_support,
    override_options: test_options,
  ),
  protocol: 'gtest',
  timeout: 900,
)

add_fixtures = executable(
  'add_fixtures',
  'add_fixtures.cpp',
  'language_recipes.cpp',
  'recipes.cpp',
  'signal_recipes.cpp',
  'vision_recipes.cpp',
  dependencies: test_support,
  override_options: test_options,
  build_by_default: false,
)
if not meson.is_cross_build()
  run_target(
    'add-fixtures',
    command: [add_fixtures, meson.current_source_dir() / 'fixtures/version_2'],
  )
endif
