sluice_test(bench_test nfs_fixtures nlohmann_json::nlohmann_json)
add_dependencies(bench_test sluice-bench)
target_compile_definitions(bench_test PRIVATE SLUICE_BENCH="$<TARGET_FILE:sluice-bench>")
