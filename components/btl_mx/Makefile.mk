MX_ENGINE = components/btl_mx/bulk.c components/btl_mx/cells.c components/btl_mx/component.c \
    components/btl_mx/detour.c components/btl_mx/engine.h components/btl_mx/liveness.c \
    components/btl_mx/nic.h components/btl_mx/proof.c components/btl_mx/regions.c \
    components/btl_mx/remote.c components/btl_mx/wire.h components/btl_mx/witness.c \
    components/btl_mx/witness.h
MX_FABRIC = components/btl_mx/fabric.c components/btl_mx/inherit.c components/btl_mx/inherit.h \
    components/btl_mx/memlock.c components/btl_mx/memlock.h \
    components/btl_mx/nearest.c components/btl_mx/provider.c components/btl_mx/provider.h
LINT_FLAGS += -DWITH_FABRIC -DWITH_MYRINET

if HAVE_BTL_MX
component_LTLIBRARIES += components/mca_btl_mx.la
components_mca_btl_mx_la_SOURCES = $(MX_ENGINE)
components_mca_btl_mx_la_CPPFLAGS = $(AM_CPPFLAGS)
components_mca_btl_mx_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_btl_mx_la_LIBADD = libonward.la

# libfabric is not linked: the driver loads it when it is about to be used.
if HAVE_FABRIC
components_mca_btl_mx_la_SOURCES += $(MX_FABRIC)
components_mca_btl_mx_la_CPPFLAGS += -DWITH_FABRIC $(FABRIC_CFLAGS) $(HWLOC_CFLAGS)
components_mca_btl_mx_la_LIBADD += -ldl $(HWLOC_LIBS)
endif

if HAVE_MX
components_mca_btl_mx_la_SOURCES += components/btl_mx/myrinet.c
components_mca_btl_mx_la_CPPFLAGS += -DWITH_MYRINET $(MX_CPPFLAGS)
components_mca_btl_mx_la_LIBADD += $(MX_LIBS)
endif
endif
