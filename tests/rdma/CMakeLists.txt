sluice_test(rdma_test fabric verbs allocations)

# For tests/lab/rdma_test.sh.
add_executable(bad_rdma_peer bad_rdma_peer.cpp)
set_target_properties(bad_rdma_peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(bad_rdma_peer PRIVATE fabric verbs)
