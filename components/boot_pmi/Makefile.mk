component_LTLIBRARIES += components/mca_boot_pmi.la
components_mca_boot_pmi_la_SOURCES = components/boot_pmi/boot_pmi.c
components_mca_boot_pmi_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_boot_pmi_la_LIBADD = libonward.la
