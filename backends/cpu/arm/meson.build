setup_sources += files('processor.cpp')

if host_machine.cpu_family() == 'aarch64'
  cpu_units += [
    ['neon', files('neon.cpp'), ['-DKVANT_CHOOSE_BY_MASKS']],
    ['dotprod', files('dotprod.cpp'), ['-march=armv8.2-a+dotprod']],
    ['i8mm', files('i8mm.cpp'), ['-march=armv8.2-a+dotprod+i8mm']],
  ]
else
  cpu_units += [['neon', files('neon32.cpp'), ['-march=armv7-a', '-mfpu=neon']]]
endif
