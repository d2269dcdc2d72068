foreach name : [
  '__init__.py',
  '_pybind_state.py',
  'onnxruntime_inference_collection.py',
  'onnxruntime_pybind11_state.py',
]
  configure_file(input: name, output: name, copy: true)
  python.install_sources(name, pure: false, subdir: 'kvant/onnxruntime/capi')
endforeach
