# Builds the example apps against an installed Kvant. Kvant itself is built with Meson.
cmake_minimum_required(VERSION 3.16)
project(kvant_examples C)

find_package(kvant REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)

add_library(picture picture/picture.c)
target_include_directories(picture SYSTEM PUBLIC ${STB_INCLUDE_DIR})
target_link_libraries(picture ${STB_LIBRARY})

add_executable(classify classifier/classify.c)
target_link_libraries(classify kvant::kvant picture)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 17)

  add_executable(detect detector/detect.cpp detector/drawing.cpp detector/png_file.cpp
                 detector/yolo.cpp)
  target_link_libraries(detect kvant::kvant picture)

  add_executable(saved_weights saved_weights/saved_weights.cpp)
  target_link_libraries(saved_weights kvant::kvant)
endif()
