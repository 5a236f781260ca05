component_LTLIBRARIES += components/mca_boot_local.la
components_mca_boot_local_la_SOURCES = components/boot_local/boot_local.c
components_mca_boot_local_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_boot_local_la_LIBADD = libonward.la
