/* The command line, placement, wrappers and hard surroundings. */
#include "script.h"

#define BOTH "0/2\n1/2\n"
#define CPUS " sh -c 'grep Cpus_allowed_list /proc/self/status' | sort | cut -f2 | xargs"
#define BY_RANK " -l grep Cpus_allowed_list /proc/self/status | sort | cut -f2 | xargs"
/* Made-up machines, on the real CPUs 0 and 1. */
#define MACHINE(shape) \
    "taskset -c 0 true && taskset -c 1 true || exit 77; export HWLOC_SYNTHETIC='" shape "';" \
    "taskset -c 0,1 "

static const struct script scripts[] = {
    {"any program", "onward-run -n 3 sh -c 'echo $ONWARD_RANK/$ONWARD_SIZE' | sort", 0,
     "0/3\n1/3\n2/3\n"},
    {"a job", "onward-run -n 2 rank hello | sort", 0, BOTH},
    {"a job of one", "rank hello", 0, "0/1\n"},
    {"habits",
     "onward-run --allow-run-as-root --oversubscribe -mca btl self,sm --np 1 -np 2 "
     "--bind-to core:overload-allowed -- rank hello | sort",
     0, BOTH},
    {"arguments", "onward-run -n1 -- printf '[%s]' -n 'a b' '' '$x' : --help", 0,
     "[-n][a b][][$x][:][--help]"},
    {"several programs", "onward-run --tag-output -n 1 echo a : -np 2 echo b | sort", 0,
     "[0] a\n[1] b\n[2] b\n"},
    {"a program without a count has one rank", "onward-run -l echo a : echo b | sort", 0,
     "[0] a\n[1] b\n"},
    {"each program's number", "onward-run -n 1 rank app : -n 2 rank app | sort | xargs", 0,
     "0:0 1:1 2:1\n"},
    {"options for each program",
     "mkdir a b; show='echo $ONWARD_RANK ${PWD##*/} $A$B$C$D $ONWARD_CLI_p';"
     "onward-run --timeout=1min -wdir a -x A=1 -env B 2 sh -c \"$show\" : -wdir b -mca p q "
     "-env C=3 -n 1 -genv D 4 sh -c \"$show\" : -x A=5 sh -c \"$show\" | sort",
     0, "0 a 124\n1 b 134 q\n2 a 54\n"},
    {"only the variables named",
     "A=1 B=2 onward-run -genv C 3 -envlist A sh -c 'echo a$A$B$C' : -envnone sh -c 'echo b$A$B$C' "
     "| sort",
     0, "a13\nb3\n"},
    {"the local rank",
     "onward-run -ppn 2 sh -c 'echo $ONWARD_LOCAL_RANK/$ONWARD_LOCAL_SIZE' | sort", 0, BOTH},
    {"a path to search", "mkdir d; ln -s $(type -P echo) d/job; onward-run -n 1 -path d job a", 0,
     "a\n"},
    {"the current folder",
     "mkdir d; echo -e '#!/bin/sh\\necho ${PWD##*/}' >d/job; chmod +x d/job;"
     "onward-run -n 1 --wdir d job",
     0, "d\n"},
    {"variables",
     "A=1 onward-run -n 1 -x A -x B=2=3 --mca a_b ' \"%s $x' printenv A B "
     "ONWARD_CLI_a_b",
     0, "1\n2=3\n \"%s $x\n"},
    {"an unset variable", "onward-run -n 1 -x UNSET true", 0, .says = "*UNSET*not set*"},
    {"tune files",
     "touch a 'b c'; onward-run -n 1 --tune a --tune 'b c' --wdir / printenv "
     "ONWARD_TUNE_0 ONWARD_TUNE_1 | sed \"s|^$(pwd -P)/|@|\"",
     0, "@a\n@b c\n"},
    /* The variables left out are the shell's, and those of Libtool's wrapper in the build tree. */
    {"nothing else changes",
     "show='env; ulimit -n; grep Sig[BI] /proc/self/status'; ulimit -Sn 200; trap '' HUP;"
     "export LC_ALL=C ONWARD_MCA_launch_base_redirect=no; unset PYTHONUNBUFFERED;"
     "sh -c \"$show\" | sort >a; onward-run -n 1 --bind-to core sh -c \"$show\" | sort | diff a - |"
     "grep -o '^[<>] [^=]*' | grep -Ev ' (_|SHLVL|BIN_SH|DUALCASE|LD_LIBRARY_PATH)$' | xargs",
     1,
     "> MALLOC_MMAP_THRESHOLD_ > MALLOC_TRIM_THRESHOLD_ > ONWARD_LAUNCHER > ONWARD_LOCAL_RANK "
     "> ONWARD_LOCAL_SIZE > ONWARD_RANK > ONWARD_SIZE > PYTHONUNBUFFERED\n"},
    {"the user's own settings of the heap win",
     "for own in MALLOC_TOP_PAD_=1 MALLOC_MMAP_MAX_=0 GLIBC_TUNABLES=a=1:glibc.malloc.perturb=0; "
     "do "
     "onward-run -n 1 -x $own env | grep -c THRESHOLD; done | xargs",
     1, "0 0 0\n"},
    {"help", "onward-run --help | grep -c ^usage; onward-run -V | cut -d' ' -f1", 0,
     "1\nonward-run\n"},

    {"no program", "onward-run -n 2", 2, .says = "*no program*"},
    {"bad counts",
     "for n in 0 -1 two 2x '' 4097 4294967298; do onward-run -n \"$n\" true; done "
     "2>&1 | grep -c 'from 1 to'",
     2, "7\n"},
    {"bad times",
     "for t in -1 soon 5x '' nan inf; do onward-run --timeout \"$t\" true; done 2>&1 |"
     "grep -c 'takes a time'",
     2, "6\n"},
    {"a bad binding", "onward-run --bind-to cpu true", 2, .says = "*none, hwthread*'cpu'*"},
    {"an unknown option", "onward-run -n 2 --fast true", 2, .says = "*unknown option '--fast'*"},
    {"a missing value", "onward-run -n", 2, .says = "*-n needs a value*"},
    {"half a parameter", "onward-run --mca btl", 2, .says = "*a name and a value*"},
    {"a parameter with =", "onward-run --mca btl=sm true", 2, .says = "*a name and a value*"},
    {"a missing tune file", "onward-run --tune nosuch true", 2, .says = "*'nosuch': No such*"},
    {"a tune pipe", "onward-run --tune <(echo) true", 2, .says = "*is a pipe*"},
    {"nothing is taken for --help", "onward-run -hx true", 2, .says = "*unknown option '-hx'*"},
    {"the usual variable for a time limit", "MPIEXEC_TIMEOUT=0.05 onward-run -n 1 sleep 99", 124,
     .says = "*timed out*"},
    {"what only the other launcher can do", "onward-run --in-place -ppn 2 true", 2,
     .says = "*to the other launcher*"},
    {"a missing folder", "onward-run -n 1 true : -wdir nosuch true", 2, .says = "*'nosuch': No*"},
    {"a missing program", "onward-run -n 8 ./nosuch%s", 127, .says = "*'./nosuch%s': no such*"},
    {"nothing after a colon", "onward-run -n 1 echo :", 2, .says = "*after a colon*put --*"},
    {"one missing program", "onward-run -n 1 sleep 999 : -n 1 nosuch", 127, .says = "*in PATH*"},
    {"no permission", "touch job; onward-run -n 2 ./job", 126, .says = "*execute permission*"},
    {"a script from Windows", "echo -e '#!/bin/sh\\r' >job; chmod +x job; onward-run -n 2 ./job",
     126, .says = "*line endings*"},

    {"a core each", MACHINE("core:2 pu:1") "onward-run" CPUS, 0, "0 1\n"},
    {"one rank gets all", MACHINE("core:2 pu:1") "onward-run -n 1" CPUS, 0, "0-1\n"},
    {"no equal shares", MACHINE("core:2 pu:1") "onward-run -n 3" CPUS, 0, "0-1 0-1 0-1\n"},
    {"one core for two", MACHINE("core:1 pu:2") "onward-run -n 2" CPUS, 0, "0-1 0-1\n"},
    {"to none", MACHINE("core:2 pu:1") "onward-run -n 2 --bind-to none" CPUS, 0, "0-1 0-1\n"},
    {"to cores", MACHINE("core:2 pu:1") "onward-run -n 3 --bind-to core" CPUS, 0, "0 0 1\n"},
    {"to hardware threads", MACHINE("core:1 pu:2") "onward-run -n 2 --bind-to hwthread" CPUS, 0,
     "0 1\n"},
    {"within the mask", MACHINE("core:1 pu:2") "taskset -c 1 onward-run -n 2 --bind-to core" CPUS,
     0, "1 1\n"},
    {"at each level",
     MACHINE(
         "package:1 l3:2 l2:1 core:1 pu:1") "bash -c 'for level in socket numa l3cache l2cache; do "
                                            "onward-run -n 1 --bind-to $level grep "
                                            "Cpus_allowed_list /proc/self/status; done' | cut -f2 "
                                            "| xargs",
     0, "0-1 0-1 0 0\n"},
    {"a level that the host lacks", MACHINE("core:2 pu:1") "onward-run --bind-to l3cache true", 2,
     .says = "*no l3cache*"},
    {"round the packages",
     MACHINE("package:2 core:1 pu:1") "onward-run -n 4 --map-by socket" BY_RANK, 0, "0 1 0 1\n"},
    {"so many on each package",
     MACHINE("package:2 core:1 pu:1") "onward-run --map-by ppr:2:package" BY_RANK, 0, "0 0 1 1\n"},
    {"filling each package",
     MACHINE("package:2 core:1 pu:1") "onward-run -n 4 --map-by socket --rank-by core" BY_RANK, 0,
     "0 0 1 1\n"},
    {"mapped to a package and bound to a core",
     MACHINE("package:1 core:2 pu:1") "onward-run -n 2 --map-by socket --bind-to core" BY_RANK, 0,
     "0 1\n"},
    {"two cores a rank", MACHINE("core:2 pu:1") "onward-run --map-by slot:PE=2 --bind-to core" CPUS,
     0, "0-1\n"},
    {"more cores than there are", MACHINE("core:2 pu:1") "onward-run --map-by slot:PE=3 true", 2,
     .says = "*3 cores*there are 2*"},
    {"hardware threads as CPUs", MACHINE("core:1 pu:2") "onward-run --use-hwthread-cpus" CPUS, 0,
     "0 1\n"},
    {"bad mappings",
     "for how in far ppr ppr:2 ppr:0:node none core:PE=0 core:what; do onward-run --map-by $how "
     "true;"
     "done 2>&1 | grep -c 'map-by takes'",
     2, "7\n"},
    {"bindings are shown",
     MACHINE("core:2 pu:1") "onward-run -n 1 --bind-to core "
                            "--report-bindings true",
     0, .says = "*rank 0 is bound to CPUs 0\n"},

    {"behind a shell", "onward-run -n 2 sh -c 'rank hello; true' | sort", 0, BOTH},
    {"behind taskset and timeout", "onward-run -n 2 timeout 99 taskset -c 0-999 rank hello | sort",
     0, BOTH},
    {"behind a wrapper that closes descriptors",
     "onward-run -n 2 python3 -c 'import subprocess; subprocess.run([\"rank\", \"hello\"])' | sort",
     0, BOTH},
    {"behind gdb",
     "ASAN_OPTIONS=detect_leaks=0 onward-run -n 2 gdb -nx -batch -readnever -ex run "
     "--args rank hello 2>&1 | grep '^./2$' | sort",
     0, BOTH},
    {"behind valgrind",
     "grep -q 'lib[at]san' \"$(command -v rank)\" && exit 77;"
     "onward-run -n 2 valgrind -q --tool=none rank hello 2>log | sort",
     0, BOTH},
    {"programs in turn", "onward-run -n 2 sh -c 'rank hello; rank hello' | sort | uniq -c | xargs",
     0, "2 0/2 2 1/2\n"},
    {"a rank's child is a job of one", "onward-run -n 2 rank runs 'rank hello'", 0, "0/1\n",
     .variants = true},
    {"a nested launcher", "onward-run -n 3 rank runs 'onward-run -n 2 rank hello' | sort", 0, BOTH,
     .variants = true},
    {"fork, then exit", "ASAN_OPTIONS=detect_leaks=0 onward-run -n 2 rank forks", .variants = true},
    {"inside another launcher",
     "PMIX_NAMESPACE=a PMIX_RANK=3 PMI_SIZE=4 OMPI_COMM_WORLD_SIZE=4 "
     "SLURM_STEP_NUM_TASKS=4 onward-run -n 2 rank hello | sort",
     0, BOTH},

    {"200 launches, with a TMPDIR that is long and cannot be written",
     "export TMPDIR=/proc/$(printf %0200d 0); seq 200 | xargs -P 10 -I{} onward-run -n 2 rank hello"
     "| sort | uniq -c | xargs",
     0, "200 0/2 200 1/2\n"},
    {"no network and no privilege",
     "unshare -Un --map-user=1000 true || exit 77;"
     "unshare -Un --map-user=1000 onward-run -n 2 rank hello | sort",
     0, BOTH},
    {"256 ranks in 1,024 descriptors",
     "ulimit -n 1024; onward-run -n 256 rank hello | sort -u | "
     "wc -l",
     0, "256\n"},
    {"too few descriptors", "ulimit -n 100; onward-run -n 64 true", 1, .says = "*`ulimit -n`*"},
};

int main(int argc, char **argv)
{
    return scripts_main(argc, argv, scripts, COUNT(scripts));
}
