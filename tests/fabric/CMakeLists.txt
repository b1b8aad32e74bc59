sluice_part(fabric . rdma)
target_compile_options(fabric PRIVATE -O1)
