setup_sources += files('processor.cpp')

avx2 = ['-mavx2', '-mfma', '-mf16c']
avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mavx512vnni', '-mbmi2', '-mprefer-vector-width=512']
cpu_units += [
  ['avx2', files('avx2.cpp'), avx2],
  ['avx2-activations', files('avx2_activations.cpp'), avx2 + cpp.get_supported_arguments('-fschedule-insns', '-fsched-pressure')],
  ['avxvnni', files('avxvnni.cpp'), avx2 + ['-mavxvnni']],
  ['avx512vnni', files('avx512vnni.cpp'), avx512],
  ['avx512vbmi', files('avx512vbmi.cpp'), avx512 + ['-mavx512vbmi']],
]
