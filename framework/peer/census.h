/* Who waits for whom. A census is one fragment that goes from rank to rank. Each adds the ranks
 * that it waits for, and passes it to the next that has not had it; the last sends it home. A rank
 * whose program is away drops it, so a census that comes home has found nobody late. */
#ifndef OW_CENSUS_H
#define OW_CENSUS_H

#include "peer/peer.h"

enum { OW_CENSUS_RANKS = 240 }; /* beyond this, it visits everyone */

struct ow_census {
    int64_t began;     /* by the first rank's clock */
    uint32_t visited;  /* how many ranks have had it */
    uint16_t count;    /* of `ranks` */
    uint8_t everyone;  /* some rank may be waiting for any other, so all are visited, in order */
    uint8_t some_busy; /* some rank is getting on with other work */
    int32_t ranks[OW_CENSUS_RANKS]; /* the first began it */
};

/* For a protocol's awaits(): a rank of the job, or ONWARD_ANY_SOURCE. */
void ow_census_add(struct ow_census *census, int rank);
bool ow_census_has(const struct ow_census *census, int rank);

/* Begins one with the ranks that this rank waits for. */
void ow_census_begin(struct ow_peers *peers, struct ow_census *census);
/* Sends it on its way. It may be lost, and ends in ow_on_verdict() if not. */
void ow_census_pass_on(struct ow_peers *peers, struct ow_census *census);
ow_fragment_fn ow_on_census;

#endif
