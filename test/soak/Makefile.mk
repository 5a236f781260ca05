check_PROGRAMS += test/soak/soak_test
TESTS += test/soak/soak_test
test_soak_soak_test_SOURCES = test/soak/soak.h test/soak/soak_test.c test/soak/traffic.c
test_soak_soak_test_CPPFLAGS = $(AM_CPPFLAGS)
if HAVE_FABRIC
test_soak_soak_test_CPPFLAGS += -DWITH_FABRIC
endif
