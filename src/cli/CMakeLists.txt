find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp doctor/*.cpp)
add_executable(hccl_command ${sources})
set_target_properties(hccl_command PROPERTIES OUTPUT_NAME hccl)
# It looks inside the jobs that it joins, so it has the library built in.
target_include_directories(hccl_command PRIVATE $<TARGET_PROPERTY:hccl_control,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(hccl_command PRIVATE HCCL_RELEASE="${PROJECT_VERSION}")
target_link_libraries(hccl_command PRIVATE hccl_static CLI11::CLI11 fmt::fmt)
install(TARGETS hccl_command)
