# One script makes both wrappers twice: tools/ has those for the build tree, and tools/mpicc/ those
# that are installed.
bin_SCRIPTS += tools/mpicc/onward-mpicc tools/mpicc/onward-mpicxx
noinst_SCRIPTS = tools/onward-mpicc tools/onward-mpicxx
dist_man_MANS += tools/mpicc/onward-mpicc.1 tools/mpicc/onward-mpicxx.1
CLEANFILES += tools/mpicc/onward-mpicc tools/mpicc/onward-mpicxx $(noinst_SCRIPTS)
EXTRA_DIST += tools/mpicc/wrapper.sh

# $(call make_wrapper,INCLUDE FOLDER,LIBRARY FOLDER)
wrapper_language = $(if $(filter %cxx,$@),CXX,CC)
make_wrapper = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]name@|$(@F)|' \
    -e 's|[@]language@|$(wrapper_language)|' -e 's|[@]compiler@|$($(wrapper_language))|' \
    -e 's|[@]sanitize@|$(SANITIZE)|' -e 's|[@]version@|$(PACKAGE_VERSION)|' \
    -e 's|[@]include@|$1|' -e 's|[@]library@|$2|' $< >$@ && chmod +x $@

tools/mpicc/onward-mpicc tools/mpicc/onward-mpicxx: tools/mpicc/wrapper.sh Makefile
	$(call make_wrapper,$(mpiincludedir),$(mpilibdir))
tools/onward-mpicc tools/onward-mpicxx: tools/mpicc/wrapper.sh Makefile
	$(call make_wrapper,$(abs_builddir)/mpi/include,$(abs_builddir)/mpi/.libs)
