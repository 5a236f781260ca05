CFLAGS ?= -O2 -g -Wall -Wextra
ONWARD = $(shell pkg-config --cflags --libs onward)
COMPONENTDIR ?= $(HOME)/.onward/components

mca_btl_unix.so: btl_unix.c
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden -Wl,-z,now $(CFLAGS) -o $@ $< $(ONWARD)

install: mca_btl_unix.so
	install -D -t "$(COMPONENTDIR)" $<

clean:
	rm -f mca_btl_unix.so

.PHONY: install clean
