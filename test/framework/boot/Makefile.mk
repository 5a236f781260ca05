check_PROGRAMS += test/framework/boot/hosts_test
TESTS += test/framework/boot/hosts_test
