add_library(nfs_fixtures STATIC nfs_client.cpp nfs_server.cpp)
target_link_libraries(nfs_fixtures PUBLIC daemon nfs4_client)

add_library(allocations STATIC allocations.cpp)
