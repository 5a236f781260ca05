/* How a test makes the stand-in misbehave, and what it can see of it. */
#ifndef STANDIN_H
#define STANDIN_H

#include "mx_extensions.h"

#include <stdbool.h>

extern struct standin {
    mx_return_t init_fails; /* with this */
    /* Each completion is held back for a random number of tests below this, so others pass it. */
    unsigned lateness;
    unsigned refuse_every; /* each so-manyth posting gets MX_NO_RESOURCES */
    /* These count down with each such operation. The one that takes its counter to 0 fails. */
    int fail_send, fail_receive, lose_send;
    /* What becomes of an attempt to connect. Usually it is answered once the other end polls. */
    enum { CONNECTS_WHEN_POLLED, CONNECTS_AT_ONCE, NEVER_CONNECTS, FAILS_TO_CONNECT } connecting;
    bool holds_sends; /* they are taken, and never complete */
    bool stalled;     /* large messages that have matched stay where they are, as on a cut link */
    bool anonymous_failures; /* a failed receive does not tell its match bits */

    _Atomic int inits, receives_posted;
} standin;

#endif
