sluice_test(fs_test nfs4_fs allocations)

# Filling the cache of Nodes takes seconds on tmpfs, and minutes on a disk.
add_test(NAME fs_scale_test COMMAND fs_test "[scale]")
set_tests_properties(fs_scale_test PROPERTIES ENVIRONMENT TMPDIR=/dev/shm TIMEOUT 300)
