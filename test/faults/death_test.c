/* A death in each phase, on each transport. test/tools/run has the ways in which a rank can end. */
#include "variants.h"

/* Only `make check-idle` counts on a machine that is idle enough to hold a job to two seconds. */
#define DIES(role) \
    "onward-run -n 3 dying " role "; status=$?; late=$((($(date +%s%N) - $(<death)) / 1000000));" \
    "[ -z \"$IDLE\" ] || [ $late -lt 2000 ] || echo \"$late ms late\"; exit $status"
#define SURVIVED(role) "SURVIVE=1 onward-run -n 3 dying " role
#define KILLED \
    .status = 137, .says = "onward-run: rank 1 on ?* was killed by signal 9 (Killed)\n", \
    .variants = true
#define WENT_ON .out = "went on\nwent on\n", KILLED

static const struct script scripts[] = {
    {"before the transports open", DIES("in_init 3"), KILLED},
    {"halfway through sending its address", DIES("in_init 6"), KILLED},
    {"while the others connect", DIES("in_init 7"), KILLED},
    {"sending a large message", DIES("sending"), KILLED},
    {"receiving a large message", DIES("receiving"), KILLED},
    {"in a collective", DIES("in_a_collective"), KILLED},
    {"in finalize", DIES("in_finalize"), KILLED},

    {"survivors' requests fail with its rank", SURVIVED("with_requests_pending"), WENT_ON},
    {"halfway through small messages", SURVIVED("halfway 4"), WENT_ON},
    {"halfway through large messages", SURVIVED("halfway 5"), WENT_ON},
};

int main(int argc, char **argv)
{
    return faults_main(argc, argv, scripts, COUNT(scripts));
}
