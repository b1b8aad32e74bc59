file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sluice-bench ${sources})
target_link_libraries(sluice-bench PRIVATE nfs4_client tcp verbs Boost::program_options nlohmann_json::nlohmann_json)
