sluice_test(nfs4_test nfs_fixtures allocations)

# Only root can serve several users or call from a privileged port.
execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
if(user EQUAL 0)
    add_test(NAME nfs4_root_test COMMAND nfs4_test [root])
else()
    message(WARNING "Not root, so ctest leaves out the protocol tests with several users. scripts/test runs them in the lab.")
endif()
