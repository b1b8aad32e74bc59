sluice_part(pnfs_control control nfs4_proto rpc PkgConfig::tirpc)
sluice_part(pnfs_store store pnfs_control nfs4_ops)
sluice_part(pnfs_metadata metadata pnfs_control nfs4_ops)
sluice_part(pnfs . pnfs_store pnfs_metadata)
