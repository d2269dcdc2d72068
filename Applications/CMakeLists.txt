# Builds the example apps against an installed Kvant. Kvant itself is built with Meson.
cmake_minimum_required(VERSION 3.16)
project(kvant_examples C)

find_package(kvant REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(decoders REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux libexif stb)

add_library(picture picture/bmp.c picture/drawing.c picture/jpeg.c picture/picture.c picture/png.c picture/webp.c)
target_link_libraries(picture kvant::kvant PkgConfig::decoders)

add_executable(classify classifier/classify.c)
target_link_libraries(classify kvant::kvant picture)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 17)

  add_executable(detect detector/detect.cpp detector/png_file.cpp)
  target_link_libraries(detect kvant::kvant picture)

  add_executable(saved_weights saved_weights/saved_weights.cpp)
  target_link_libraries(saved_weights kvant::kvant)
endif()
