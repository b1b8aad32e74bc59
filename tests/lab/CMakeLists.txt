# Programs that lab jobs run in the guest, where unoptimised code is too slow.
file(GLOB sources CONFIGURE_DEPENDS programs/*.cpp)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    target_compile_options(${name} PRIVATE -O1)
    target_link_libraries(${name} PRIVATE base)
endforeach()
