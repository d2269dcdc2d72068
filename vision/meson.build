setup_sources += files('decoder.cpp', 'heads.cpp', 'picture_input.cpp')

compute_sources += files('boxes.cpp')
