check_PROGRAMS += test/components/boot_local/boot_local_test test/components/boot_local/protocol_test
TESTS += test/components/boot_local/boot_local_test test/components/boot_local/protocol_test
test_components_boot_local_protocol_test_SOURCES = \
    test/components/boot_local/protocol_fuzz.c \
    test/components/boot_local/protocol_test.c
