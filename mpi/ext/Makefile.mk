mpi_libmpi_abi_la_SOURCES += mpi/ext/async.c mpi/ext/async.h mpi/ext/continue.c

# The build tree's compiler wrappers look for it beside mpi.h.
nodist_mpiinclude_HEADERS += mpi/include/mpi-ext.h
BUILT_SOURCES += mpi/include/mpi-ext.h
EXTRA_DIST += mpi/ext/mpi-ext.h
mpi/include/mpi-ext.h: mpi/ext/mpi-ext.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && rm -f $@ && cp $< $@
