LINT_FLAGS += -DPMIX_LIBDIR=\"\"
if HAVE_PMIX
component_LTLIBRARIES += components/mca_boot_pmix.la
components_mca_boot_pmix_la_SOURCES = components/boot_pmix/component.c
components_mca_boot_pmix_la_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS:-I%=-isystem %) \
    -DPMIX_LIBDIR='"$(PMIX_LIBDIR)"'
# It stays loaded: a rank that leaves without finalize leaves PMIx's thread running.
components_mca_boot_pmix_la_LDFLAGS = $(COMPONENT_FLAGS) -Wl,-z,nodelete
components_mca_boot_pmix_la_LIBADD = libonward.la -ldl
endif
