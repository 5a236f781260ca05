/* Several endpoints of btl_mx in one process, with the test in the framework's place. A rank that
 * the test does not drive is one that computes. */
#ifndef MX_RIG_H
#define MX_RIG_H

#include "support/support.h"

#include <onward/btl.h>

enum { RANKS = 4 };

struct rank {
    struct onward_btl_setup setup;
    struct onward_btl_endpoint endpoint;
    onward_callback *poller;
    bool away;
    void *links[RANKS];
    size_t taken[RANKS], sent[RANKS], delivered[RANKS]; /* fragments, by peer */
    size_t bulks_done, losses;
    char lost[RANKS][512];
    char order[64]; /* of the first calls: s for sent(), d for deliver() */
};

extern const struct onward_btl *btl;
extern struct rank ranks[RANKS];
extern int hosts[RANKS];
extern bool with_tcp; /* rig_load() admits btl_tcp, for detours */

/* Loads the test's copy of the component, with "name=value" for parameters after btl_mx_. */
int rig_load(const char *parameters);
int rig_open(int index, bool named);
void rig_connect(int rank, int peer);
void rig_close(int index);
/* Loads, opens and connects the first `count` ranks. */
void rig_start_unmet(int count, const char *parameters);
/* The same, and one fragment each way between each pair. */
void rig_start(int count, const char *parameters);
int rig_teardown(void **state);

/* Runs a pass of each rank that is open and not away. */
void drive(void);
void drive_for(int64_t time);
#define DRIVE_UNTIL(condition) \
    for (int64_t since = onward_now(); !(condition); drive()) \
    assert_true(onward_now() - since < 60 * ONWARD_SECOND)

/* Sends a link's next fragment, which its receiver checks. Returns as send() does. */
int send_next(int from, int to, size_t length);
/* Drives until all that was sent has been reported and delivered. */
void settle(int from, int to);
void stream(int from, int to, size_t count);

struct transfer {
    struct onward_bulk in, out;
};

/* Allocates both buffers and offers the receiver's. Returns as bulk_receive() does. */
int transfer_expect(struct transfer *transfer, int from, int to, size_t length);
void transfer_send(struct transfer *transfer, int from, int to);
void transfer_free(struct transfer *transfer);
/* Whole transfers of several lengths, all at once, and checked. */
void transfer_many(int from, int to, size_t piece_size);

#endif
