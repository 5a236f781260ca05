CFLAGS ?= -O2 -g -Wall -Wextra
ONWARD = $(shell pkg-config --cflags --libs onward)
COMPONENTDIR ?= $(HOME)/.onward/components

mca_progress_backoff.so: progress_backoff.c
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden -Wl,-z,now $(CFLAGS) -o $@ $< $(ONWARD)

install: mca_progress_backoff.so
	install -D -t "$(COMPONENTDIR)" $<

clean:
	rm -f mca_progress_backoff.so

.PHONY: install clean
