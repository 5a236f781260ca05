/* A peer that computes is as silent as one that is dead, or whose link is cut. Its kernel
 * is not. So each endpoint listens on a TCP port, its witness, and a rank that hears nothing calls
 * it. The kernel accepts the call and answers its keep-alive probes for as long as the process
 * lives and can be reached; the process hangs up when it next runs a pass. No data is exchanged. */
#ifndef MX_WITNESS_H
#define MX_WITNESS_H

#include "nic.h"

enum { WITNESS_HUNG_UP = -1 };

/* Returns a listening socket on the given address and sets its port; or -1, with errno. */
int witness_listen(union ip_address *address);

/* Hangs up on those who have called. False if that failed. */
bool witness_hang_up(int listener);

/* Starts a call that fails once the other side has not answered for `patience`. Returns its socket;
 * or -1, with errno. */
int witness_call(const union ip_address *address, int64_t patience);

/* 0 while the call is being made or stands, WITNESS_HUNG_UP, or the errno that it failed with. */
int witness_outcome(int call);

#endif
