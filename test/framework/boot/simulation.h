/* A job of any size, of which a few ranks are processes. The others are *phantoms*, for which
 * boot_simulated answers as a launcher would. The test and its ranks share this in a file. */
#ifndef TEST_SIMULATION_H
#define TEST_SIMULATION_H

#include <onward/component.h>
#include <stdatomic.h>

enum { PROCESSES = 31, ROUNDS_MAX = 32, BLOBS_SIZE = 8 << 20 };

struct process {
    int rank; /* the first is rank 0, and the second is on its host */
    struct {
        bool stored;
        size_t at, length;
    } blobs[ROUNDS_MAX];

    size_t rounds, published, fetches, fetched, fetched_from_afar; /* counts and bytes */
    size_t memory, peak_memory;
};

struct simulation {
    int size;
    int (*host_of)(int rank); /* the ranks are forked, so this holds in them too */
    _Atomic size_t arrivals;  /* at fences, since the start */
    _Atomic size_t used;
    int forgotten;      /* a phantom whose blobs the launcher cannot give; not 0 */
    atomic_bool broken; /* a rank has failed */
    struct process processes[PROCESSES];
    char blobs[BLOBS_SIZE];
};

#endif
