/* Standard input, output and error. */
#include "script.h"

#define AWAIT(file) "until [ -e " file " ]; do sleep 0.01; done;"
/* Lines of one repeated digit, written in pieces. Prints how many have each digit and length. */
#define LINES(count, length) \
    "sh -c 'for i in $(seq " count "); do head -c " length " /dev/zero | tr \"\\0\" $ONWARD_RANK;" \
    "echo; done"
#define TALLY "| sort | uniq -c | tr -s ' 012' | xargs"

static const struct script scripts[] = {
    {"10 MiB reach a slow rank 0, and the others see the end",
     "head -c 10M /dev/urandom | tee sent | onward-run -n 3 sh -c 'sleep 0.2; cat >$ONWARD_RANK';"
     "cmp sent 0 && cat 1 2"},
    {"input that nobody reads", "yes | onward-run -n 2 true; echo ${PIPESTATUS[1]}", 0, "0\n"},
    {"closed streams", "onward-run -n 2 sh -c 'cat; echo a; echo b >&2' <&- >&- 2>&-"},
    {"bytes pass unchanged", "head -c 3M /dev/urandom >a; head -c 3M /dev/zero >>a;"
                             "onward-run -n 1 cat a : -n 1 true | cmp a"},
    {"errors stay apart", "onward-run -n 1 sh -c 'echo out; echo err >&2'", 0, "out\n", "err\n"},

    {"lines never mix", "onward-run -n 3 " LINES("30", "9000") "'" TALLY, 0, "30 0 30 1 30 2\n"},
    {"nor do those of both streams",
     "onward-run -n 2 " LINES("30", "9000") " >&$((ONWARD_RANK + 1))' 2>&1" TALLY, 0,
     "30 0 30 1\n"},
    {"nor long ones", "onward-run -n 3 " LINES("3", "2M") "'" TALLY, 0, "3 0 3 1 3 2\n"},
    {"nor slow ones",
     "onward-run -n 1 sh -c 'printf a; touch x;" AWAIT("y") "echo c' : -n 1 sh -c '" AWAIT(
         "x") "sleep 0.3; echo b; touch y' | sort",
     0, "ac\nb\n"},
    {"a progress bar shows while it runs",
     "onward-run -n 1 sh -c 'until [ -e seen ]; do printf \"\\rstep\"; sleep 0.01; done' : true "
     ">log &"
     "until grep -qs step log; do sleep 0.01; done; touch seen; wait"},
    {"so does a row of dots",
     "onward-run -n 1 sh -c 'until [ -e seen ]; do printf .; sleep 0.01; done' : true >log &"
     "until [ -s log ]; do sleep 0.01; done; touch seen; wait"},
    {"a stalled long line blocks nobody",
     "onward-run -n 1 sh -c 'head -c 1M /dev/zero; touch x;" AWAIT("y") "' : -n 1 sh -c '" AWAIT(
         "x") "seq 100000; touch y' | tr -d '\\0' | grep -c .",
     0, "100000\n"},
    {"a last line survives a crash", "onward-run -n 1 sh -c 'printf last; kill -SEGV $$'", 139,
     "last", "*signal 11*"},
    {"stdio's lines survive a peer's crash",
     "BEFORE=1 onward-run -n 3 rank notes_then_killed | sort | uniq -c | xargs", 137,
     "3 after 3 before\n", "*signal 9*"},
    {"last lines stay apart", "onward-run -n 2 printf last", 0, "last\nlast"},
    {"the verdict comes last", "onward-run -n 1 sh -c 'printf why >&2; exit 3' 2>&1 | cut -d: -f1",
     3, "why\nonward-run\n"},
    {"tags",
     "onward-run -n 2 --tag-output sh -c 'printf \"a\\n\\nb\"; echo e >&2' 2>&1 |"
     "LC_ALL=C sort | xargs -d '\\n'",
     0, "[0]  [0] a [0] b [0] e [1]  [1] a [1] b [1] e\n"},

    {"a closed pipe ends the job quietly", "onward-run -n 2 yes | head -n 1", 141, "y\n"},
    {"a full disk is no success", "onward-run -n 2 echo a >/dev/full", 1, .says = "*No space*"},
    {"a slow pipe gets everything", "onward-run -n 2 seq 300000 | { sleep 0.3; wc -l; }", 0,
     "600000\n"},
    {"a pipe that does not block",
     "python3 -c 'import os; os.set_blocking(1, False); "
     "os.execlp(\"onward-run\", \"run\", \"-n2\", \"seq\", \"99999\")' | { sleep 0.3; wc -l; }",
     0, "199998\n"},
    {"a stuck pipe holds the ranks back, and not their text",
     "onward-run -n 2 sh -c 'yes | head -c 8M; touch done' | { sleep 0.5; ls; wc -c; }", 0,
     "16777216\n"},
    {"a stuck pipe does not stop the timeout",
     "{ onward-run -n 2 --timeout 0.2 yes; echo $? >a; mv a end; } | {"
     " " AWAIT("end") "cat end; }",
     0, "124\n", "*timed out*"},
    {"nor the end of a failed job",
     "onward-run -n 1 yes : -n 1 sh -c 'sleep 0.2; exit 3' 2>log | { until [ -s log ]; do "
     "sleep 0.01; done; cat >/dev/null; }",
     3},
    {"what a rank leaves running does not hold the launcher",
     "onward-run -n 1 sh -c '(" AWAIT("end") ") &'; touch end"},
};

int main(int argc, char **argv)
{
    return scripts_main(argc, argv, scripts, COUNT(scripts));
}
