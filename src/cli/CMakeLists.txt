find_package(CLI11 REQUIRED)

add_executable(hccl_command main.cpp explain.cpp run.cpp)
set_target_properties(hccl_command PROPERTIES OUTPUT_NAME hccl)
target_link_libraries(hccl_command PRIVATE hccl_algorithms hccl_topology hccl_base CLI11::CLI11 ${hccl_dependencies})
install(TARGETS hccl_command)
