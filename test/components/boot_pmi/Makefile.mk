check_PROGRAMS += test/components/boot_pmi/hydra_test
TESTS += test/components/boot_pmi/hydra_test
test_components_boot_pmi_hydra_test_SOURCES = test/components/boot_pmi/hydra_test.c $(RUN_HARNESS)
