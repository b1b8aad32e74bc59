sluice_test(rpc_test tcp PkgConfig::tirpc)
