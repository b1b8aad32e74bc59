sluice_part(base . fmt::fmt tl::expected tsl::robin_map Boost::headers Threads::Threads PkgConfig::sodium PkgConfig::sqlite PkgConfig::systemd)
