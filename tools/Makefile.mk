include tools/run/Makefile.mk
include tools/info/Makefile.mk
include tools/check/Makefile.mk
include tools/bench/Makefile.mk
include tools/mpicc/Makefile.mk
