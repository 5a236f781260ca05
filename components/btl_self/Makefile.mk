component_LTLIBRARIES += components/mca_btl_self.la
components_mca_btl_self_la_SOURCES = components/btl_self/self.c
components_mca_btl_self_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_btl_self_la_LIBADD = libonward.la
