# One script makes each wrapper twice: tools/ has those for the build tree, and tools/mpicc/ those
# that are installed.
installed_wrappers = tools/mpicc/onward-mpicc tools/mpicc/onward-mpicxx
noinst_SCRIPTS = tools/onward-mpicc tools/onward-mpicxx
dist_man_MANS += tools/mpicc/onward-mpicc.1 tools/mpicc/onward-mpicxx.1 tools/mpicc/onward-mpifort.1
usual_names = mpiexec:run mpirun:run mpicc:mpicc mpicxx:mpicxx mpic++:mpicxx
if HAVE_FORTRAN
installed_wrappers += tools/mpicc/onward-mpifort
noinst_SCRIPTS += tools/onward-mpifort
usual_names += mpifort:mpifort mpif90:mpifort mpif77:mpifort
endif
bin_SCRIPTS += $(installed_wrappers)
CLEANFILES += $(installed_wrappers) $(noinst_SCRIPTS) $(mpipkgconfig_DATA)
EXTRA_DIST += tools/mpicc/wrapper.sh tools/mpicc/mpi.pc.in

# $(call fill_in,INCLUDE FOLDER,LIBRARY FOLDER)
for_fortran = $(findstring fort,$(@F))
wrapper_language = $(if $(for_fortran),FC,$(if $(filter %cxx,$@),CXX,CC))
fill_in = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]name@|$(@F)|' \
    -e 's|[@]language@|$(wrapper_language)|g' -e 's|[@]compiler@|$($(wrapper_language))|' \
    -e 's|[@]options@|$(if $(for_fortran),$(FC_MISMATCH))|' \
    -e 's|[@]libraries@|$(if $(for_fortran),-lmpifort_abi )-lmpi_abi|' \
    -e 's|[@]sanitize@|$(SANITIZE)|' -e 's|[@]version@|$(PACKAGE_VERSION)|' \
    -e 's|[@]include@|$1|' -e 's|[@]library@|$2|' $< >$@

$(installed_wrappers): tools/mpicc/wrapper.sh Makefile
	$(call fill_in,$(mpiincludedir),$(mpilibdir)) && chmod +x $@
$(noinst_SCRIPTS): tools/mpicc/wrapper.sh Makefile
	$(call fill_in,$(abs_builddir)/mpi/include,$(abs_builddir)/mpi/.libs) && chmod +x $@

# The names that build systems look for lie in folders of their own, and so shadow no other MPI.
# CMake asks pkg-config for mpi-c, and Meson for ompi-c.
mpipkgconfigdir = $(mpilibdir)/pkgconfig
mpipkgconfig_DATA = tools/mpicc/mpi.pc tools/mpicc/mpi-c.pc tools/mpicc/mpi-cxx.pc \
    tools/mpicc/ompi-c.pc tools/mpicc/ompi-cxx.pc
if HAVE_FORTRAN
mpipkgconfig_DATA += tools/mpicc/mpi-fort.pc tools/mpicc/ompi-fort.pc
endif
$(mpipkgconfig_DATA): tools/mpicc/mpi.pc.in Makefile
	$(call fill_in,$(mpiincludedir),$(mpilibdir))

install-exec-local:
	$(MKDIR_P) "$(DESTDIR)$(mpilibdir)/bin"
	for pair in $(usual_names); do \
	    ln -sfr "$(DESTDIR)$(bindir)/onward-$${pair#*:}" \
	        "$(DESTDIR)$(mpilibdir)/bin/$${pair%:*}" || exit; \
	done
uninstall-local:
	for pair in $(usual_names); do rm -f "$(DESTDIR)$(mpilibdir)/bin/$${pair%:*}"; done
