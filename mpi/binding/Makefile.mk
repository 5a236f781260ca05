EXTRA_DIST += mpi/binding/binding.h mpi/binding/fortran.h mpi/binding/scratch.h \
    mpi/binding/wrappers.awk
binding_generated = mpi/entries.h mpi/binding/c.inc mpi/binding/fortran.inc
CLEANFILES += $(binding_generated)

mpi/binding/%.inc: private awk_options = -v language=$(basename $(@F))
mpi/binding/%.inc: mpi/abi/table.awk mpi/binding/wrappers.awk mpi/abi/functions.tsv \
    mpi/mpich/extensions.txt
	$(run_awk)

# A binding depends on the table alone. Its library has no _DEPENDENCIES, so that a change to the
# front does not link it again.
BINDING_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(srcdir) -iquote .
