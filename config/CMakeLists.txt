sluice_part(config . base Boost::program_options)
