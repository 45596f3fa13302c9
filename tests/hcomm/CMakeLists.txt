# What the suite loads. --no-undefined proves that a plug-in needs no library.
foreach(versions 1_to_9 8_to_9 0_to_0)
  string(REGEX REPLACE "(.)_to_(.)" "OLDEST=\\1;NEWEST=\\2" definitions ${versions})
  add_library(knows_${versions} MODULE plugins/versioned.cpp)
  target_include_directories(knows_${versions} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(knows_${versions} PRIVATE ${definitions})
  if(NOT HCCL_SANITIZE)
    target_link_options(knows_${versions} PRIVATE LINKER:--no-undefined)
  endif()
  add_dependencies(hcomm_tests knows_${versions})
endforeach()

add_dependencies(hcomm_tests swing hccl_emulator)
target_compile_definitions(hcomm_tests PRIVATE PLUGIN_FOLDER="$<TARGET_FILE_DIR:swing>")
