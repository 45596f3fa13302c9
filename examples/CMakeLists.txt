# Also builds on its own, against an installed hccl.
cmake_minimum_required(VERSION 3.22)
project(hccl_examples LANGUAGES C CXX)

if(NOT TARGET hccl::hccl)
  find_package(hccl REQUIRED)
endif()

add_executable(allreduce allreduce.c)
target_link_libraries(allreduce PRIVATE hccl::hccl)

foreach(name data_parallel elastic_training)
  add_executable(${name} ${name}.cpp)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_link_libraries(${name} PRIVATE hccl::hccl)
endforeach()

add_subdirectory(swing)

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(example_blas QUIET IMPORTED_TARGET openblas)
endif()
if(example_blas_FOUND)
  add_executable(parallel_matmul parallel_matmul.cpp)
  target_compile_features(parallel_matmul PRIVATE cxx_std_20)
  target_link_libraries(parallel_matmul PRIVATE hccl::hccl PkgConfig::example_blas)
endif()

include(NvidiaNccl.cmake)
if(TARGET nvidia_nccl)
  add_executable(unchanged_nccl unchanged_nccl.c)
  target_link_libraries(unchanged_nccl PRIVATE nvidia_nccl)
endif()
