CFLAGS ?= -O2 -g -Wall -Wextra
ONWARD = $(shell pkg-config --cflags --libs onward)
COMPONENTDIR ?= $(HOME)/.onward/components

mca_coll_ring.so: coll_ring.c
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden -Wl,-z,now $(CFLAGS) -o $@ $< $(ONWARD)

install: mca_coll_ring.so
	install -D -t "$(COMPONENTDIR)" $<

clean:
	rm -f mca_coll_ring.so

.PHONY: install clean
