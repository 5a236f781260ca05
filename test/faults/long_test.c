/* What takes minutes, 9 GiB of memory, or the right to make a control group. */
#include "variants.h"

/* Moves the script's shell into a new group below its own, in whichever version has `controller`,
 * and back at the end. */
#define IN_GROUP(controller, file) \
    "line=$(grep -E '[:,]" controller "[:,]' /proc/self/cgroup) && top=/sys/fs/cgroup/" controller \
    " || { line=$(grep ^0:: /proc/self/cgroup); top=/sys/fs/cgroup; }; old=$top${line##*:};" \
    "new=$old/onward-test-$$; mkdir $new 2>log || exit 77;" \
    "trap 'echo $$ >$old/cgroup.procs; rmdir $new' EXIT; ls $new/" file " >log 2>&1 || exit 77;"
#define ONCE_A_TRANSPORT "[ $ONWARD_MCA_progress = default ] || exit 77;"
/* The stand-in for Myrinet Express would take many minutes. */
#define NO_STAND_IN "[ \"$ONWARD_MCA_btl_mx_driver\" != myrinet ] || exit 77;"
#define ENTER "echo $$ >$new/cgroup.procs;"
#define WAIT_COST "$(onward-run -n 2 --mca progress_base_sleep_after 4ms living waits)"

static const struct script scripts[] = {
    {"a CPU quota",
     IN_GROUP("cpu", "cpu.[cm][fa]*") "[ -e $new/cpu.max ] && echo 50000 >$new/cpu.max || "
                                      "echo 50000 >$new/cpu.cfs_quota_us;" ENTER
                                      "onward-run -n 2 living takes_turns && cost=" WAIT_COST
                                      " && { [ $cost -lt 800 ] || echo $cost us a wait; }"},
    {"a cpuset",
     IN_GROUP("cpuset", "cpuset.cpus") "cat $old/cpuset.mems >$new/cpuset.mems;"
                                       "taskset -cp $$ | grep -o '[0-9]*$' >$new/cpuset.cpus;" ENTER
                                       "onward-run -n 2 --mca progress_base_spin 1s "
                                       "--mca progress_base_sleep_after 1s living takes_turns"},

    {"each allocation fails, by default", "\"$STARVE\" 1 && \"$STARVE\" 1 lasting"},
    {"each allocation fails, on sm with a helper",
     "ONWARD_MCA_btl=sm ONWARD_MCA_progress=async \"$STARVE\" 1"},
    {"each allocation fails, on tcp",
     "export ONWARD_MCA_btl=tcp; \"$STARVE\" 1 && \"$STARVE\" 1 lasting"},

    {"ten million messages to a slow receiver",
     NO_STAND_IN "onward-run -n 2 loaded floods 10000000", .variants = true},
    {"a million broadcasts", NO_STAND_IN "onward-run -n 3 loaded broadcasts 1000000",
     .variants = true},
    {"150 MiB of buffering", "onward-run -n 2 loaded relies_on_buffering 150",
     .says = "*rank 1]: rank 0 has waited a second*", .variants = true},
    {"the last of 100,000 sends first",
     "onward-run -n 2 --mca message_base_budget_limit 16MiB loaded last_first 100000 2>log || cat "
     "log",
     .variants = true},
    {"2^31+1 bytes", ONCE_A_TRANSPORT "onward-run -n 2 loaded huge 31", .variants = true},
    {"2^32+1 bytes", ONCE_A_TRANSPORT "onward-run -n 2 loaded huge 32", .variants = true},
};

int main(int argc, char **argv)
{
    return faults_main(argc, argv, scripts, COUNT(scripts));
}
