/* trace_timeline, onward-trace and `onward-run --trace`. Every file goes through strict.py. */
#include "tools/run/script.h"

#include <stdlib.h>

#define STRICT "; \"$STRICT\" t.json "
#define OLD "echo old >t.json; "
#define HYDRA "type -P mpiexec.hydra >/dev/null || exit 77; "
#define FAR_RANK(scene) \
    "onward-run --trace t.json --mca btl_tcp_if_include lo -n 1 job " scene " : -n 1 "

/* How many arrows carry the program's messages, and whether the two ends of each agree. */
#define ARROWS \
    "'sum(s.cat == \"message\" for s, r in arrows), all((s.name, r.name) == (\"send\", " \
    "\"receive\") and (s.args[\"peer\"], s.rank) == (r.rank, r.args[\"peer\"]) and " \
    "all(s.args.get(key) == r.args.get(key) for key in (\"tag\", \"bytes\")) for s, r in " \
    "arrows)' "

/* Rank 0's last call is still open, and rank 1 has its last message. */
#define TO_THE_END \
    STRICT "'[s.name for s in slices if s.rank == 0 and s.cat == \"call\" and \"unfinished\" in " \
           "s.args], [r.rank for s, r in arrows if r.args.get(\"tag\") == 98]'; ls"
#define ALL_THERE "(['MPI_Sendrecv'], [1])\nt.json\n"

static const struct script scripts[] = {
    {"an arrow for each message", "onward-run -n 3 --trace t.json job ring" STRICT ARROWS "; ls", 0,
     "(18, True)\nt.json\n", .variants = true},
    {"calls hold their waits and sleeps",
     "onward-run -n 2 --mca progress_base_sleep_after 0 --trace t.json job late" STRICT
     "'[s.name for s in slices if s.rank == 1 and not s.parent][-5:]' "
     "'{(s.parent, s.name) for s in slices if s.name == \"sleep\"}'",
     0, "['MPI_Send', 'MPI_Recv', 'MPI_Send', 'MPI_Recv', 'MPI_Finalize']\n{('wait', 'sleep')}\n"},
    {"a helper has a track",
     "onward-run -n 2 --mca progress async --trace t.json job helper" STRICT
     "'[(r.track[:7], r.parent) for s, r in arrows if r.rank == 1 and r.cat == \"message\"]'",
     0, "[('helper:', 'visit')]\n"},
    {"names stay text",
     "onward-run -n 1 --trace t.json job names "
     "$'\"\\\\\\n%n\\xff\\xc3\\xa9\\xed\\xa0\\x80\\xe2'" STRICT "'ascii(list(tracks.values())[1])' "
     "'[r.args[\"communicator\"] == r.track[8:] for s, r in arrows if r.cat == \"message\"]'",
     0, "'thread: \"\\\\\\n%n\\\\xff\\xe9\\\\xed\\\\xa0\\\\x80\\\\xe2'\n[True]\n"},
    {"a loop that polls is counted",
     "onward-run -n 1 --trace t.json job poll" STRICT
     "'sum(s.args.get(\"times\", 1) for s in named(\"MPI_Iprobe\"))'",
     0, "20000\n"},
    {"a rank's children are not traced",
     "onward-run -n 1 --trace t.json job fork" STRICT
     "'[s.name for s in slices if s.cat == \"call\"]'",
     0, "['MPI_Comm_rank', 'MPI_Comm_size', 'MPI_Finalize']\n"},
    {"a full ring keeps the latest events",
     "onward-run -n 2 --mca trace_timeline_memory 0 --trace t.json job chatter" STRICT ARROWS
     "'len(slices) < 3000 and len(slices) + other[\"dropped\"] > 20000' "
     "'max(r.args.get(\"tag\", 0) for s, r in arrows)' | sed 's/^([1-9][0-9]*/(N/'",
     0, "(N, True)\nTrue\n1999\n", "*t.json lacks * events*raise trace_timeline_memory\n"},

    {"a rank is killed", "onward-run -n 2 --trace t.json job grief kill; echo $?" TO_THE_END, 0,
     "137\n" ALL_THERE, "*rank 1*signal 9*"},
    {"a rank aborts", "onward-run -n 2 --trace t.json job grief abort; echo $?" TO_THE_END, 0,
     "7\n" ALL_THERE, "*MPI_Abort*"},
    {"the job is told to end",
     "onward-run -n 2 --trace t.json job grief terminate 2>/dev/null; echo $?" TO_THE_END, 0,
     "143\n" ALL_THERE},
    {"the job deadlocks",
     "onward-run -n 2 --mca hang_base_delay 1ms --trace t.json job grief deadlock 2>/dev/null; "
     "echo $?" TO_THE_END,
     0, "123\n" ALL_THERE},
    {"the job times out",
     "for limit in 0.2 2 20; do onward-run -n 2 --timeout $limit --mca hang_base_action ignore "
     "--trace t.json job grief deadlock 2>/dev/null; grep -qs '\"tag\":97' t.json && break; "
     "done" TO_THE_END,
     0, ALL_THERE},
    {"the launcher is killed",
     "{ onward-run -n 2 --trace t.json job grief launcher; } 2>/dev/null; onward-trace "
     "t.json" TO_THE_END,
     0, ALL_THERE},
    {"the disk is full at the end",
     OLD "(ulimit -f 400; onward-run -n 1 --mca btl self --mca trace_timeline_memory 256k --trace "
         "t.json job chatter 2>&1 | grep -c 'events are kept'); cat t.json; "
         "onward-trace t.json 2>/dev/null" STRICT "'len(named(\"MPI_Finalize\"))'; ls",
     0, "2\nold\n1\nt.json\n"},

    {"under another launcher",
     HYDRA "ONWARD_MCA_trace=timeline ONWARD_MCA_trace_timeline_file=t.json mpiexec.hydra "
           "-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2 job ring" STRICT ARROWS,
     0, "(12, True)\n"},
    {"a crash in a job that was handed on",
     HYDRA "printf '#!/bin/sh\\nshift 2; exec mpiexec.hydra -launcher fork -hosts 127.0.0.1 "
           "-localhost 127.0.0.1 \"$@\"' >my.hydra; chmod +x my.hydra; onward-run -H a,b --mca "
           "launch_base_remote ./my.hydra --trace t.json job grief kill &>/dev/null || rm "
           "my.hydra" TO_THE_END,
     0, ALL_THERE},
    {"another host's clock is lined up",
     FAR_RANK("late") "-x ELSEWHERE=1 job late" STRICT ARROWS "'max(s.end for s in slices) < 6e11'",
     0, "(4, True)\nTrue\n"},
    {"another host lacks the folder",
     "unshare -rm true 2>/dev/null || exit 77; " FAR_RANK(
         "ring") "-x ELSEWHERE=1 unshare -rm sh -c "
                 "'mount -t tmpfs none . && exec job ring'" STRICT ARROWS,
     0, "(12, True)\n"},

    {"a file that cannot be written",
     "mkdir d; ln -s gone link; for file in d d/ link no/t.json /dev/null /proc/t.json; do "
     "onward-run --trace $file echo "
     "ran; "
     "echo $?; done 2>&1 | cut -c 1-39 | sort | uniq -c | xargs",
     0, "6 2 6 onward-trace: cannot write the timeline\n"},
    {"a program is not taken for the file",
     "echo '#!/bin/sh' | tee wrapper >t.json; chmod +x wrapper t.json; for option in --trace "
     "--stats-csv; do onward-run -n 1 $option ./wrapper job 2>err; echo $?; done; cat wrapper; "
     "cat err >&2; onward-run -n 1 --trace t.json job" STRICT,
     0, "2\n2\n#!/bin/sh\n", "*--stats-csv takes*'./wrapper' is a program*"},
    {"the same, without the launcher",
     "ONWARD_MCA_trace=timeline ONWARD_MCA_trace_timeline_file=no/t.json job", 1,
     .says = "*cannot write the timeline 'no/t.json': no: No such file*"},
    {"an interpreter is not taken for the file",
     "onward-run -n 1 --trace sh job; echo $?; ls; onward-run -n 1 --trace ./sh job; ls", 0,
     "2\nsh\n", "*--trace takes*'sh' is a program*"},
    {"a misspelt name", "onward-trace nosuch", 1, .says = "*no job has left*nosuch.onward-parts*"},
    {"a job that never starts leaves the old file",
     OLD "onward-run --trace t.json nosuch 2>/dev/null; onward-run -n 1 --trace t.json --mca btl "
         "nosuch job 2>/dev/null; onward-run -n 1 --trace t.json true; cat t.json; ls",
     0, "old\nt.json\n", "*t.json' was not written*"},
    {"a link stays one, whatever the ranks' folder",
     OLD "chmod 640 t.json; ln -s t.json link; onward-run -n 1 --wdir / --trace link job" STRICT
         "; stat -c %a link t.json",
     0, "777\n640\n"},
    {"the option joins a parameter file's tracers",
     "echo 'trace = stats' >tune; onward-run -n 1 --tune tune --trace t.json job 2>&1 | grep -c '1 "
     "rank ran'; ls",
     0, "1\nt.json\ntune\n"},
    {"the dynamic linker's warnings do no harm",
     "onward-run -n 1 -x LD_PRELOAD=nosuch.so --trace t.json job 2>/dev/null; ls", 0, "t.json\n"},
    {"two jobs and one file",
     "onward-run -n 1 --trace t.json job grief 2>/dev/null & until [ -e t.json.*/0 ]; do sleep "
     "0.01; "
     "done; onward-run --trace t.json job; echo $?; kill $!; wait",
     0, "2\n", "*another job is writing it*"},

    {"the check itself finds faults",
     "onward-run -n 1 --trace good job ring; for fault in '0,/\"ph\":\"f\"/{/\"ph\":\"f\"/d}' "
     "'/[\"I]send\"/d' '/MPI_Isend/s/\"dur\":/&9999/;/MPI_Waitall/s/\"dur\":/&99999/' "
     "'s/\"dur\"/\"d\"/' "
     "'$d'; do sed \"$fault\" good >t.json; \"$STRICT\" t.json 2>/dev/null; echo $?; done | xargs",
     0, "1 1 1 1 1\n"},
};

int main(int argc, char **argv)
{
    setenv("STRICT", source_path("test/components/trace_timeline/strict.py"), 1);
    return scripts_main_over(argc, argv, scripts, COUNT(scripts),
                             WORDS("btl=self,sm", "btl=self,tcp progress=async"));
}
