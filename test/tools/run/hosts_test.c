/* Lists and files of hosts. test/cluster has real hosts and launchers; the stand-in for one here
 * prints the host of each rank. */
#include "script.h"

#define STAND_IN(body) \
    "printf '#!/bin/sh\\n%s\\n' '" body \
    "' >mpiexec.hydra; chmod +x mpiexec.hydra; PATH=$PWD:$PATH;" \
    "unset SLURM_JOB_ID;"
#define PLACES STAND_IN("cat $2 $2 $2 $2 | head -n $6 | xargs")
#define FILE_OF(text) PLACES "printf '" text "' >hosts; onward-run --hostfile hosts true"

static const struct script scripts[] = {
    {"this host by any name",
     "onward-run -hosts localhost,127.0.0.1,[::1]:2,$(hostname) rank hello | sort | "
     "xargs",
     0, "0/5 1/5 2/5 3/5 4/5\n"},
    {"hosts that get no rank", "onward-run -n 1 -H localhost,far rank hello", 0, "0/1\n"},
    {"slots, and then round again", PLACES "onward-run -n 7 -H a:2,b true", 0, "a a b a a b a\n"},
    {"by node", PLACES "onward-run -H a:3,b:2 --map-by node true", 0, "a b a b a\n"},
    {"ranks on each host",
     PLACES "onward-run -H a,b,a -ppn 2 true; onward-run -H a:9,b:9 --map-by ppr:1:node true", 0,
     "a a b b\na b\n"},
    {"ranges", PLACES "onward-run -H 'n[08-10,3]x,r[1-2]c[1]:2' true", 0,
     "n08x n09x n10x n3x r1c1 r1c1 r2c1 r2c1\n"},
    {"hosts for each program", PLACES "onward-run -H a,b true : -H c -n 2 true : true", 0,
     "a c c b\n"},
    {"a batch job's hosts, under the usual name",
     PLACES "tools=$(dirname $(type -P onward-run)); ln -s $tools/.libs/onward-run mpirun;"
            "export LD_LIBRARY_PATH=$tools/../.libs SLURM_JOB_NODELIST='n[1-3]' "
            "SLURM_TASKS_PER_NODE='2(x2),1'; onward-run -n 1 echo here;"
            "onward-run -n 1 sh -c 'exec ./mpirun -n 1 echo nested'; ./mpirun true",
     0, "here\nnested\nn1 n1 n2 n2 n3\n"},

    {"Open MPI's file",
     FILE_OF("# two\\n\\na slots=2 max_slots=4\\n  b\\tslots = 1 # one\\nc max-slots=2"), 0,
     "a a b c c\n"},
    {"MPICH's file", FILE_OF("a:2\\nb : 1\\nfd00::1\\n10.0.0.1:2\\n"), 0,
     "a a b fd00::1 10.0.0.1 10.0.0.1\n"},
    {"a file from Windows", FILE_OF("\\xef\\xbb\\xbfa 2\\r\\nb\\r\\n\\r\\n"), 0, "a a b\n"},
    {"a limit on slots", PLACES "echo a max_slots=2 >hosts; onward-run -n 3 -f hosts true", 2,
     .says = "*max_slots*"},
    {"the bad line is named", FILE_OF("a\\r\\nb slots=two\\r\\n"), 2,
     .says = "*hosts:2: a number of slots*'two'*"},
    {"UTF-16", FILE_OF("a\\0"), 2, .says = "*save it as UTF-8*"},
    {"an empty file", FILE_OF("# none\\n"), 2, .says = "*names no host*"},
    {"what is no host",
     PLACES "for list in 'a b' 'a;$(b)' -a a:0 a:2x a,4 'a[2-1]' 'a[1' a:2:3 u@a a:2\\ "
            "slots=3; do "
            "onward-run -H \"$list\" true; done 2>&1 | grep -c 'write hosts as'",
     2, "11\n"},

    {"the command line reaches each rank",
     STAND_IN("while [ $1 != -n ]; do shift; done; shift 2; for rank in 0 1; do env -u "
              "ONWARD_CLI_p -u ONWARD_TUNE_0 "
              "PMI_RANK=$rank PMI_SIZE=2 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 \"$@\"; "
              "done") "touch t; show='echo $ONWARD_RANK $ONWARD_LOCAL_SIZE "
                      "$ONWARD_APPNUM $ONWARD_CLI_p "
                      "${ONWARD_TUNE_0##*/} \"[$0]\"'; onward-run -f <(echo a,b) --mca "
                      "p q --tune t sh -c \"$show\" '' "
                      ": sh -c \"$show\" +x",
     0, "0 1 0 q t []\n1 1 1 q t [+x]\n"},
    {"no launcher for other hosts", "onward-run --mca launch_base_remote nosuch -H a true", 2,
     .says = "*launch_base_remote names 'nosuch'*"},
    {"a timeout holds there too", STAND_IN("exec sleep 99") "onward-run --timeout 0.1 -H a true",
     124},
};

int main(int argc, char **argv)
{
    return scripts_main(argc, argv, scripts, COUNT(scripts));
}
