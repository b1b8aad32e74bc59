sluice_test(config_test config)
target_compile_definitions(config_test PRIVATE SAMPLES="${PROJECT_SOURCE_DIR}/config/samples")
