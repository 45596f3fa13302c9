# Gives hccl::hccl. With COMPONENTS static it also gives hccl::hccl_static, which needs hwloc, lz4, spdlog and yaml-cpp.
include(${CMAKE_CURRENT_LIST_DIR}/hcclTargets.cmake)

if("static" IN_LIST hccl_FIND_COMPONENTS)
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(fmt)
  find_dependency(spdlog)
  find_dependency(yaml-cpp)
  find_dependency(PkgConfig)
  pkg_check_modules(hccl_hwloc REQUIRED IMPORTED_TARGET hwloc)
  pkg_check_modules(hccl_lz4 REQUIRED IMPORTED_TARGET liblz4)
  include(${CMAKE_CURRENT_LIST_DIR}/hcclStaticTargets.cmake)
endif()
