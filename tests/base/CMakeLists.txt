sluice_test(base_test base)
