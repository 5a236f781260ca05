CFLAGS ?= -O2 -g -Wall -Wextra
ONWARD = $(shell pkg-config --cflags --libs onward)

all: checksum mca_checksum_adler.so

checksum: checksum.c checksum.h
	$(CC) -std=c11 $(CFLAGS) -o $@ $< $(ONWARD)

mca_checksum_adler.so: checksum_adler.c checksum.h
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden -Wl,-z,now $(CFLAGS) -o $@ $< $(ONWARD)

clean:
	rm -f checksum mca_checksum_adler.so

.PHONY: all clean
