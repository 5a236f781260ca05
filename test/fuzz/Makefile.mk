EXTRA_DIST += test/fuzz/run test/fuzz/fuzzers.mk test/fuzz/fuzz.h test/fuzz/frames.h \
    test/fuzz/launcher.c test/fuzz/member.c test/fuzz/params.c test/fuzz/params.dict \
    test/fuzz/rma.c test/fuzz/tcp.c test/fuzz/wire.c
