sluice_part(pnfs . nfs4_ops nfs4_client tcp PkgConfig::tirpc)
