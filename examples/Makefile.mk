# They are installed with the manual. Those in folders build outside the tree, by their makefiles.
nobase_dist_doc_DATA += \
    examples/embed.c examples/engine.c examples/ping_pong.c examples/schedule.c examples/tasks.c \
    examples/overlap.c examples/work_queue.c \
    examples/btl_unix/Makefile \
    examples/btl_unix/btl_unix.c \
    examples/coll_ring/Makefile \
    examples/coll_ring/coll_ring.c \
    examples/own_framework/Makefile \
    examples/own_framework/checksum.c \
    examples/own_framework/checksum.h \
    examples/own_framework/checksum_adler.c \
    examples/progress_fiber/Makefile \
    examples/progress_fiber/fiber.c \
    examples/progress_fiber/fiber.h \
    examples/progress_fiber/progress_fiber.c \
    examples/progress_fiber/thousand.c \
    examples/progress_backoff/Makefile \
    examples/progress_backoff/progress_backoff.c

check_PROGRAMS += examples/embed examples/engine examples/ping_pong examples/schedule
examples_embed_LDADD = libonward.la
examples_engine_LDADD = libonward.la
examples_ping_pong_LDADD = libonward.la
examples_schedule_LDADD = libonward.la
check_PROGRAMS += examples/overlap examples/tasks
examples_overlap_LDADD = mpi/libmpi_abi.la
examples_tasks_LDADD = mpi/libmpi_abi.la
check_PROGRAMS += examples/work_queue
examples_work_queue_LDADD = libonward.la
