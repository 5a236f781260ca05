/* Containers, limits, children and hangs. test/components/btl_sm denies process_vm_readv. */
#include "variants.h"

#define BOTH "0/2\n1/2\n"
/* A leak check in a forked child would miss the parent's threads. */
#define PARENT(child) \
    "ASAN_OPTIONS=detect_leaks=0 CHILD='" child "' onward-run -n 2 living has_children | sort"
/* The job may succeed, but if it fails then it says why. */
#define EXPLAINED(command, cause) \
    "timeout 60 " command " >log 2>&1 || { grep -Eq '" cause "' log && touch failed && " \
    "! grep -q signal log; } || cat log"
#define REPORTS \
    "for line in '0]: schedule \"barrier\" is stuck at:' '0]:   receive from rank 1, collective'" \
    " '0]: waiting: send to rank 1, tag 5, 4194304 bytes: no receive has matched it'" \
    " '1]: waiting: receive from rank 0, tag 7, 100 bytes: no message has matched it'" \
    " '1]: unexpected: message from rank 0, tag 5, 4194304 bytes'" \
    " '1]: unexpected: message from rank 0, tag 6, 24 bytes'; do "

static const struct script scripts[] = {
    {"messages sent just before finalize", "onward-run -n 2 living sends_and_leaves",
     .variants = true},

    {"a full /dev/shm of 1 MiB",
     "unshare -Urm mount -t tmpfs none /dev/shm || exit 77; unshare -Urm sh -c '"
     "mount -t tmpfs -o size=1m none /dev/shm && head -c 1048576 /dev/zero >/dev/shm/full &&"
     "onward-run -n 4 --mca btl sm living talk && ls /dev/shm'",
     0, "full\n"},
    {"a limit on the size of files", "ulimit -f 64; onward-run -n 2 living talk"},
    {"a limit on the size of files, and no other transport",
     "ulimit -f 64; onward-run -n 2 --mca btl sm living talk", 1, .says = "*`ulimit -f`*"},
    {"one CPU for two ranks",
     "taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') onward-run -n 2 "
     "--mca progress_base_spin 1s --mca progress_base_sleep_after 1s living takes_turns",
     .variants = true},

    {"descriptors run out in init",
     "for btl in sm tcp; do for limit in {6..28}; do mkdir $btl$limit; (cd $btl$limit;" EXPLAINED(
         "onward-run -n 2 --mca btl $btl sh -c \"ulimit -n $limit; exec living talk\"",
         "out of file descriptors") ") & done; wait; done; ls sm6/failed tcp6/failed sm28 tcp28",
     0, "sm6/failed\ntcp6/failed\n\nsm28:\nlog\n\ntcp28:\nlog\n"},
    {"shared memory needs no descriptor after init",
     "onward-run -n 4 living talks_without_descriptors 2"},
    {"tcp has no descriptor to call or answer with",
     "for rank in 0 1; do onward-run -n 2 --timeout 60 --mca btl tcp living "
     "talks_without_descriptors $rank "
     "2>&1 | grep -c 'out of file descriptors.*ulimit -n'; rmdir exhausted; done",
     0, "1\n1\n"},
    {"no room for a helper's stack",
     "grep -q 'lib[at]san' \"$(command -v living)\" && exit 77; onward-run -n 2 --mca progress "
     "async "
     "sh -c 'ulimit -s 1000000 && ulimit -v 500000 || exit 77; exec living talk'",
     1, .says = "*helper*ulimit*-v*"},
    {"allocations fail", "\"$STARVE\" 11"},

    {"system() and fork()", PARENT("living hello"), 0, "0/1\n", .variants = true},
    {"a nested launcher", PARENT("onward-run -n 2 living hello"), 0, BOTH, .variants = true},
    {"a child before init",
     "CHILD='living hello; true' onward-run -n 2 living has_a_child_before_init | sort", 0,
     "0/1\n" BOTH},
    {"a child before init, behind a shell",
     "CHILD='exec living hello' onward-run -n 2 sh -c 'living has_a_child_before_init; true' | "
     "sort",
     0, "0/1\n" BOTH},
    {"a parent that never joins", "CHILD='living hello >out' onward-run -n 2 living never_joins", 1,
     .says = "*without joining*job of one*exec*"},
    {"a forked copy may join", "onward-run -n 2 living joins_in_a_copy | sort", 0, BOTH},
    {"a bad boot component is named once",
     "for name in nosuch pmix ^local; do onward-run -n 4 --mca boot $name living hello 2>&1 | "
     "grep -c '^onward .*boot'; done",
     1, "1\n1\n1\n"},

    {"a stall explains itself",
     "export ONWARD_MCA_hang_base_action=ignore;"
     "onward-run -n 2 --mca progress_base_stall 50ms living hangs 2>log & touch log;" REPORTS
     "until grep -qF \"$line\" log; do sleep 0.05; done; done; kill $!; wait $!",
     143, .variants = true},
    {"a timeout explains itself",
     "export ONWARD_MCA_hang_base_action=ignore;"
     "onward-run -n 2 --timeout 3 living hangs 2>log; status=$?;" REPORTS
     "grep -qF \"$line\" log || cat log; done; exit $status",
     124},
};

int main(int argc, char **argv)
{
    return faults_main(argc, argv, scripts, COUNT(scripts));
}
