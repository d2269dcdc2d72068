python = import('python').find_installation(required: python_option)
if not python.found()
  subdir_done()
endif
python_headers = python.dependency(required: python_option)
pybind11 = dependency('pybind11', required: false, include_type: 'system')
has_pybind11 = pybind11.found() or (
  python_headers.found()
  and cpp.has_header('pybind11/pybind11.h', dependencies: python_headers, required: python_option)
)
is_new_enough = python.language_version().version_compare('>= 3.10')
assert(is_new_enough or not python_option.enabled(), 'the Python package needs Python 3.10 or later')
assert(with_generation or not python_option.enabled(), 'the Python package needs generation')
if not with_generation or not python_headers.found() or not has_pybind11 or not is_new_enough
  subdir_done()
endif

native_sources = files(
  'native/arrays.cpp',
  'native/frames.cpp',
  'native/generators.cpp',
  'native/interrupts.cpp',
  'native/models.cpp',
  'native/module.cpp',
  'native/runners.cpp',
  'native/tensors.cpp',
)

# The build folder gets the whole package, so that it can be imported from there.
subdir('kvant')
