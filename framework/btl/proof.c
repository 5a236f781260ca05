/* The last step of wire-up, where a transport has prove(). A rank in an exchange does not poll, and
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

/* It is sent up to the end of its text. */
struct report {
    uint8_t pending, guessed;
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
            report->guessed |= transport->endpoint.guessed;
            report->pending |= status == ONWARD_AGAIN;
            if (status != ONWARD_OK && status != ONWARD_AGAIN)
                snprintf(report->failure, sizeof report->failure, "%.63s:%.800s",
                         transport->candidate->component->name, onward_last_error());
        }
        if (*report->failure || onward_now() >= end)
            return;
    }
}

/* The failure is that of the lowest rank that has one. */
static void combine(const struct onward_blob *all, int size, struct report *sum)
{
    *sum = (struct report){0};
    for (int rank = 0; rank < size; rank++) {
        struct report report = {0};
        if (all[rank].length)
            memcpy(&report, all[rank].data, OW_MIN(all[rank].length, sizeof report - 1));
        sum->pending |= report.pending;
        sum->guessed |= report.guessed;
        if (!*sum->failure)
            memcpy(sum->failure, report.failure, sizeof report.failure);
    }
}

static int reject(struct ow_routes *routes, struct report *sum)
{
    char *why = sum->failure;
    const char *name = strsep(&why, ":");
    if (!why)
        return onward_fail(ONWARD_ERR_PROTOCOL, "a rank's report on its transports is malformed");
    bool again = sum->guessed && !routes->setup.cautious;
    routes->setup.cautious |= again;
    for (size_t i = 0; i < routes->count; i++) {
        struct ow_transport *transport = &routes->transports[i];
        if (!can_prove(transport) || strcmp(transport->candidate->component->name, name) != 0)
            continue;
        for (int peer = 0; peer < routes->setup.size; peer++)
            if (routes->to[peer].transport == transport)
                routes->to[peer] = (struct ow_route){0};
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

int ow_routes_prove(struct ow_routes *routes, const struct onward_boot *boot,
                    struct onward_blob *all)
{
    for (int64_t slice = FIRST_SLICE;; slice = OW_MIN(2 * slice, LONGEST_SLICE)) {
        struct report report;
        poll_for(routes, slice, &report);
        size_t length = offsetof(struct report, failure) + strlen(report.failure);
        int status = boot->exchange((struct onward_blob){&report, length}, all);
        if (status != ONWARD_OK)
            return status;
        combine(all, routes->setup.size, &report);
        if (*report.failure)
            return reject(routes, &report);
        if (!report.pending)
            return ONWARD_OK;
    }
}
