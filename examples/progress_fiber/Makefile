CFLAGS ?= -O2 -g -Wall -Wextra
ONWARD = $(shell pkg-config --cflags --libs onward)
MPICC ?= onward-mpicc
COMPONENTDIR ?= $(HOME)/.onward/components
# The strategy and the program share one copy of the fiber library, which stands beside each.
FIBER = -L. -lfiber -Wl,-rpath,'$$ORIGIN'

mca_progress_fiber.so: progress_fiber.c fiber.h libfiber.so
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden -Wl,-z,now $(CFLAGS) -o $@ $< $(ONWARD) $(FIBER)

libfiber.so: fiber.c fiber.h
	$(CC) -std=c11 -shared -fPIC -Wl,-soname,$@ $(CFLAGS) -o $@ $<

thousand: thousand.c fiber.h libfiber.so
	$(MPICC) -std=c11 $(CFLAGS) -o $@ $< $(FIBER)

install: mca_progress_fiber.so libfiber.so
	install -D -t "$(COMPONENTDIR)" $^

clean:
	rm -f mca_progress_fiber.so libfiber.so thousand

.PHONY: install clean
