add_library(simulation STATIC linux_client.cpp linux_link.cpp scenario.cpp)
target_link_libraries(simulation PUBLIC fabric nfs4_callback)
target_compile_options(simulation PRIVATE -O1)

sluice_test(simulation_test simulation)
