setup_sources += files(
  'backend_list.cpp',
  'device_frames.cpp',
  'gpu_check.cpp',
  'load.cpp',
  'model.cpp',
  'profile.cpp',
  'settings.cpp',
  'shared_state.cpp',
  'tensor_functions.cpp',
)

compute_sources += files(
  'control_step.cpp',
  'deferred_steps.cpp',
  'loop_step.cpp',
  'program.cpp',
  'recent_programs.cpp',
  'runner.cpp',
)

module_folder = get_option('libdir') / 'kvant'
if get_option('wheel')
  # As the command sees it in a virtual environment.
  module_folder = 'lib/python@0@/site-packages/kvant/kvant'.format(wheel_python.language_version())
endif
cuda_config = configuration_data()
cuda_config.set_quoted('KVANT_MODULE_VERSION', meson.project_version())
cuda_config.set_quoted('KVANT_MODULE_FOLDER', module_folder)
cuda_config.set_quoted('KVANT_INSTALLED_MODULE_FOLDER', get_option('prefix') / module_folder)
configure_file(output: 'cuda_config.h', configuration: cuda_config)
setup_sources += files('cuda_module.cpp')
