/* However a rank fails, the job ends with its status, says so once, and leaves no process. */
#include "script.h"

#define KILLED "onward-run: rank 1 on ?* was killed by signal 9 (Killed)\n"
#define ALARMED "onward-run: rank 1 on ?* was killed by signal 14 *"
#define ONLY_RANK_1(command) "sh -c '[ $ONWARD_RANK != 1 ] || " command "; exec rank hello'"
/* Several runs, with and without survivors, which must all end alike. */
#define RACE(how) \
    "for mode in SURVIVE PERISH; do for i in {1..6}; do env $mode=1 onward-run -n 4 rank " \
    "killed_and_noticed " how \
    " 2>>log; echo $? >>ends; done; done; [ $(wc -l <log) = 12 ] || exit;" \
    "uniq log >&2; exit $(uniq ends)"

static const struct script scripts[] = {
    {"killed in start-up", "onward-run -n 3 " ONLY_RANK_1("kill -9 $$"), 137, .says = KILLED},
    {"killed in a transfer", "onward-run -n 3 rank killed_in_transfer", 137, .says = KILLED,
     .variants = true},
    {"killed in a collective", "onward-run -n 3 rank killed_in_collective", 142, .says = ALARMED,
     .variants = true},
    {"killed in finalize", "onward-run -n 3 rank killed_in_finalize", 142, .says = ALARMED,
     .variants = true},
    {"the message names the host", "onward-run -n 2 rank killed 9 2>&1 | grep -c \" $HOSTNAME \"",
     137, "1\n"},
    {"a signal wins the race with aborts", RACE("0"), 137, .says = KILLED},
    {"a signal wins the race with exits", RACE("1"), 137, .says = KILLED},
    {"an exit wins the race with exits", RACE("3"), 3, .says = "*rank 1 * status 3\n"},
    {"survivors go on", "SURVIVE=1 onward-run -n 3 rank outlives", 137, "went on\nwent on\n",
     KILLED, .variants = true},
    {"survivors abort", "SURVIVE=1 onward-run -n 3 rank killed 9", 137, .says = KILLED},
    {"a forked child hides no death", "onward-run -n 2 rank forks 9", 137, .says = KILLED},
    {"killed behind a shell", "onward-run -n 2 sh -c 'exec 2>&-; rank killed 9; exit $?'", 137,
     .says = "*rank 1 * signal 9 *"},
    {"a shell that hides the status", "onward-run -n 2 sh -c 'rank exits 3; true'", 1,
     .says = "*rank 1 * without finalize*"},
    {"a shell that goes on", "onward-run -n 2 sh -c 'rank exits 3; sleep 999'", 1,
     .says = "*rank 1 * without finalize*"},

    {"_exit(3)", "onward-run -n 4 rank exits 3", 3, .says = "*rank 1 * exited with status 3\n",
     .variants = true},
    {"no finalize", "onward-run -n 2 rank exits 0", 1, .says = "*rank 1 * without finalize*"},
    {"never joined", "onward-run -n 3 " ONLY_RANK_1("exit 0"), 1,
     .says = "*rank 1 * without joining*"},
    {"failure after finalize", "onward-run -n 2 rank fails_after_finalize 4", 4, "results\n",
     "*rank 1 * status 4\n"},
    {"abort", "onward-run -n 3 rank aborts 7", 7, .says = "*rank 1 *: 100% wrong\n"},
    {"abort with 0", "onward-run -n 2 rank aborts 0", 1, .says = "*100% wrong\n"},
    {"abort with 256", "onward-run -n 2 rank aborts 256", 1, .says = "*100% wrong\n"},
    {"abort behind a shell", "onward-run -n 2 sh -c 'rank aborts 7; sleep 999'", 7,
     .says = "*100% wrong\n"},
    {"abort on every rank", "onward-run -n 8 rank all_abort 9", 9, .says = "*: bad input\n"},
    {"an unknown component", "onward-run -n 4 --mca btl nosuch rank hello", 1, .says = "*nosuch*"},
    {"a bad value", "onward-run -n 4 --mca progress_base_nap soon rank hello", 1,
     .says = "*progress_base_nap*soon*"},

    {"TERM is ignored",
     "onward-run -n 2 sh -c 'trap \"\" TERM; [ $ONWARD_RANK = 0 ] && touch up && sleep 999;"
     "until [ -e up ]; do sleep 0.01; done; exit 6'",
     6, .says = "*rank 1 * status 6\n"},
    {"the status with SIGCHLD ignored", "trap '' CHLD; exec onward-run -n 1 sh -c 'exit 3'", 3,
     .says = "*status 3\n"},
    {"timeout", "onward-run -n 2 --timeout 100ms sh -c 'sleep 999; true'", 124,
     .says = "onward-run: the job timed out after 0.1 s\n"},
    {"a timeout that is not reached", "onward-run -n 2 --timeout 1h true"},
    {"a timeout explains the hang",
     "onward-run -n 3 --timeout 2 rank hangs >out 2>log; echo $?; grep -c 'rank [01]].*4242' log;"
     "grep -c 'rank 2 .*did not report' log",
     0, "124\n2\n1\n"},
};

int main(int argc, char **argv)
{
    return scripts_main(argc, argv, scripts, COUNT(scripts));
}
