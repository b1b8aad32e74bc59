add_compile_definitions(SLUICE_VERSION="${PROJECT_VERSION}")

sluice_part(daemon . pnfs tcp verbs)
sluice_part(daemon_admin admin base PkgConfig::tirpc)
sluice_part(daemon_fabric fabric base)
sluice_part(daemon_commands commands daemon daemon_admin nlohmann_json::nlohmann_json)
sluice_part(daemon_metrics metrics daemon daemon_fabric PkgConfig::prometheus)

file(GLOB sources CONFIGURE_DEPENDS sluiced/*.cpp)
add_executable(sluiced ${sources})
target_link_libraries(sluiced PRIVATE daemon_commands daemon_metrics)

file(GLOB sources CONFIGURE_DEPENDS sluicectl/*.cpp)
add_executable(sluicectl ${sources})
target_link_libraries(sluicectl PRIVATE config daemon_admin daemon_fabric nlohmann_json::nlohmann_json)

# Reports are off the data path, and optimising their JSON code would double the time to build them.
target_compile_options(daemon_commands PRIVATE -O0)
target_compile_options(sluicectl PRIVATE -O0)

add_subdirectory(bench)
