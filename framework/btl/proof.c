/* The last step of wire-up, where a transport has prove(). A rank in a round does not poll, and
 * cannot know who still needs its answer. So all ranks poll for a slice of time and then compare
 * notes, with ever longer slices, until all are content or one has failed. */
#include "btl/routes.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_SLICE (4 * ONWARD_MILLISECOND)
#define LONGEST_SLICE (256 * ONWARD_MILLISECOND)
enum { NAP = 200 }; /* microseconds between calls */

enum { PENDING, GUESSED, FAILED }; /* the flags of a vote */

/* It is sent up to the end of its text. */
struct report {
    struct ow_vote vote;
    char failure[OW_ERROR_MAX / 2]; /* the transport's name, a colon, and why; or empty */
};

static bool can_prove(const struct ow_transport *transport)
{
    return transport->state == OW_OPEN && transport->ops.prove;
}

static void poll_for(const struct ow_routes *routes, int64_t slice, struct report *report)
{
    for (int64_t end = onward_now() + slice;; usleep(NAP)) {
        *report = (struct report){0};
        for (size_t i = 0; i < routes->count; i++) {
            const struct ow_transport *transport = &routes->transports[i];
            if (!can_prove(transport))
                continue;
            int status = transport->ops.prove(transport->endpoint.state);
            report->vote.flags[GUESSED] |= transport->endpoint.guessed;
            report->vote.flags[PENDING] |= status == ONWARD_AGAIN;
            if (status != ONWARD_OK && status != ONWARD_AGAIN)
                snprintf(report->failure, sizeof report->failure, "%.63s:%.800s",
                         ow_transport_name(transport), onward_last_error());
        }
        report->vote.flags[FAILED] = *report->failure != '\0';
        if (*report->failure || onward_now() >= end)
            return;
    }
}

static int reject(struct ow_routes *routes, char *why, bool guessed)
{
    const char *name = strsep(&why, ":");
    if (!why)
        return onward_fail(ONWARD_ERR_PROTOCOL, "a rank's report on its transports is malformed");
    bool again = guessed && !routes->setup.cautious;
    routes->setup.cautious |= again;
    for (size_t i = 0; i < routes->count; i++) {
        struct ow_transport *transport = &routes->transports[i];
        if (!can_prove(transport) || strcmp(ow_transport_name(transport), name) != 0)
            continue;
        for (int peer = 0; peer < routes->setup.size; peer++)
            if (routes->to[peer].transport == transport)
                routes->to[peer] = (struct ow_route){0};
        if (routes->on_demand == transport)
            routes->on_demand = NULL;
        transport->ops.close(transport->endpoint.state);
        transport->endpoint = (struct onward_btl_endpoint){0};
        transport->disproved = !again;
        transport->state = again ? OW_CLOSED : OW_FAILED;
        transport->failure = again ? NULL : strdup(why);
        if (again && routes->setup.verbose)
            onward_log("btl: opening %s again, with its safest choice: %s", name, why);
    }
    return ONWARD_AGAIN;
}

int ow_routes_prove(struct ow_routes *routes, struct ow_store *store)
{
    struct ow_round round = {0};
    struct ow_tally tally;
    struct report report;
    int status;
    for (int64_t slice = FIRST_SLICE;; slice = OW_MIN(2 * slice, LONGEST_SLICE)) {
        poll_for(routes, slice, &report);
        size_t length = offsetof(struct report, failure) + strlen(report.failure);
        status = ow_round_vote(store, (struct onward_blob){&report, length}, &round, &tally);
        if (status != ONWARD_OK || tally.first[FAILED] >= 0 || tally.first[PENDING] < 0)
            break;
    }
    if (status == ONWARD_OK && tally.first[FAILED] >= 0) {
        status = ow_round_read(&round, tally.first[FAILED], &report, sizeof report);
        report.failure[sizeof report.failure - 1] = '\0';
        if (status == ONWARD_OK)
            status = reject(routes, report.failure, tally.first[GUESSED] >= 0);
    }
    ow_round_free(&round);
    return status;
}
