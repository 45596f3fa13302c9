# The steps of docs/adding-a-transport.md, on the library's own objects: only the list of transports is compiled again.
hccl_transport(tests/transports/picky hccl_uds)
hccl_transport(tests/transports/uds_failover hccl_uds)
if(NOT uds IN_LIST hccl_transports)  # else somebody has followed that page to the letter
  hccl_transport(examples/transports/uds)
endif()
set(hccl_transports picky uds uds_failover)  # whatever else the library has
hccl_list_transports(test_transport_list)

add_executable(transports_tests added_test.cpp failover_test.cpp ../unit/link_test.cpp ../support/main.cpp
                                ${hccl_objects})
target_include_directories(transports_tests PRIVATE $<TARGET_PROPERTY:hccl_comm,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(transports_tests PRIVATE test_transport_list test_support ${hccl_dependencies})
gtest_discover_tests(transports_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX example.
                     TEST_FILTER "Added*:*/uds*" PROPERTIES LABELS transports TIMEOUT 900)
