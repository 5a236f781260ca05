# Each test's scripts run the programs further down.
FAULT_TESTS = test/faults/death_test test/faults/limits_test
check_PROGRAMS += $(FAULT_TESTS) test/faults/long_test
TESTS += $(FAULT_TESTS)
FAULT_HARNESS = test/faults/variants.h $(RUN_HARNESS)
test_faults_death_test_SOURCES = test/faults/death_test.c $(FAULT_HARNESS)
test_faults_limits_test_SOURCES = test/faults/limits_test.c $(FAULT_HARNESS)
test_faults_long_test_SOURCES = test/faults/long_test.c $(FAULT_HARNESS)

FAULT_RANKS = test/faults/dying test/faults/living test/faults/loaded test/faults/starving
check_PROGRAMS += $(FAULT_RANKS)
EXTRA_DIST += test/faults/starve
FAULT_ROLES = test/faults/roles.c test/faults/roles.h
test_faults_dying_SOURCES = test/faults/dying.c $(FAULT_ROLES)
test_faults_living_SOURCES = test/faults/living.c $(FAULT_ROLES)
test_faults_loaded_SOURCES = test/faults/loaded.c $(FAULT_ROLES)

if HAVE_FABRIC
FAULT_ENVIRONMENT = FABRIC=1
endif
FAULT_NEEDS = all test/components/btl_mx/mca_btl_mx.la $(FAULT_RANKS) $(FAULT_TESTS)

# What needs a machine to itself: a death ends a job within two seconds, and nothing grows in a soak
# of ten seconds on each transport, plain and with threads and helpers.
check-idle: $(FAULT_NEEDS) test/soak/soak_test
	IDLE=1 $(FAULT_ENVIRONMENT) test/faults/death_test
	IDLE=1 test/soak/soak_test 60 1 'threads=1 progress=default'
	IDLE=1 test/soak/soak_test 60 1 wakeup=interrupt

check-long: $(FAULT_NEEDS) test/faults/long_test
	status=0; for test in $(FAULT_TESTS) test/faults/long_test; do \
	    LONG=1 IDLE=1 $(FAULT_ENVIRONMENT) $$test || status=1; done; exit $$status
