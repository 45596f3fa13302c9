# Also builds on its own, against an installed hccl.
cmake_minimum_required(VERSION 3.22)
project(swing LANGUAGES C)

if(NOT TARGET hccl::hccl)
  find_package(hccl REQUIRED)
endif()

# A plug-in needs the header, and no library.
add_library(swing MODULE swing.c)
target_include_directories(swing PRIVATE $<TARGET_PROPERTY:hccl::hccl,INTERFACE_INCLUDE_DIRECTORIES>)
