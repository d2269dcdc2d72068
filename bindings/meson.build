# Each binding uses only the installed headers.
python_option = get_option('python').disable_auto_if(meson.is_cross_build() or meson.is_subproject())
if python_option.disabled() and get_option('tflite_c').disabled()
  subdir_done()
endif

subdir('tflite')
subdir('python')
