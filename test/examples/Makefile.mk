check_PROGRAMS += test/examples/programs_test
TESTS += test/examples/programs_test

check_PROGRAMS += test/examples/components_test
TESTS += test/examples/components_test
EXTRA_test_examples_components_test_DEPENDENCIES = test/examples/onward.pc
CLEANFILES += test/examples/onward.pc

# What the examples' makefiles find in place of an installed Onward.
test/examples/onward.pc: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '%s\n' 'Name: Onward' 'Description: The build tree' \
	    'Version: $(VERSION)' 'Cflags: -I$(abs_srcdir)/framework/include $(SANITIZE)' \
	    'Libs: -L$(abs_builddir)/.libs -Wl,-rpath,$(abs_builddir)/.libs -lonward' >$@
