# The library looks for components in the folder `onward` beside itself. This link makes that true
# in the build tree as well.
all-local: libonward.la
	@test -L .libs/onward || $(LN_S) ../components/.libs .libs/onward

include components/progress_default/Makefile.mk
include components/progress_async/Makefile.mk
include components/btl_self/Makefile.mk
include components/btl_sm/Makefile.mk
include components/btl_tcp/Makefile.mk
include components/btl_mx/Makefile.mk
include components/boot_local/Makefile.mk
include components/boot_pmi/Makefile.mk
include components/boot_pmix/Makefile.mk
include components/trace_stats/Makefile.mk
include components/trace_timeline/Makefile.mk
include components/coll_basic/Makefile.mk
include components/coll_hier/Makefile.mk
include components/coll_sm/Makefile.mk
