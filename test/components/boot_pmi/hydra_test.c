/* boot_pmi on one host, under MPICH's mpiexec. test/cluster has several hosts, and Slurm. */
#include "tools/run/script.h"

#include <onward/boot.h>
#include <stdlib.h>
#include <string.h>

#define RANK "PATH=$PATH:$(dirname $(type -P onward-run))/../test/tools/run;"
#define WITH_HYDRA "type -P mpiexec.hydra >/dev/null || exit 77;" RANK
#define HYDRA "mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 "

static const struct script scripts[] = {
    {"by a descriptor", WITH_HYDRA HYDRA "-n 1 rank app : -n 2 rank app | sort | xargs", 0,
     "0:0 1:1 2:1\n"},
    {"by a port", WITH_HYDRA HYDRA "-pmi-port -n 2 rank hello | sort | xargs", 0, "0/2 1/2\n"},
    {"blobs of any length", WITH_HYDRA HYDRA "-n 3 hydra_test --exchange"},
    {"an abort gives its status and words", WITH_HYDRA HYDRA "-n 2 rank aborts 7", 7,
     .says = "*100% wrong\n"},
    {"a death ends the job", WITH_HYDRA "! " HYDRA "-n 2 rank killed 9 &>log"},
    {"onward-run in its place",
     WITH_HYDRA HYDRA "-n 2 onward-run --in-place sh -c 'echo $ONWARD_LOCAL_SIZE; exec rank hello' "
                      "| sort | xargs",
     0, "0/2 1/2 2 2\n"},
    {"a closed descriptor", RANK "PMI_FD=99 PMI_RANK=0 PMI_SIZE=2 rank hello", 1,
     .says = "*descriptor 99 is closed*"},
    {"a server that says nonsense",
     RANK "python3 -c 'import os, socket; a, b = socket.socketpair(); a.send(b\"cmd=what\\n\");"
          "a.set_inheritable(True); os.dup2(b.fileno(), 7); os.environ.update(PMI_FD=\"7\", "
          "PMI_RANK=\"0\", PMI_SIZE=\"2\"); os.execlp(\"rank\", \"rank\", \"hello\")'",
     1, .says = "*answered \"cmd=what\" in place of response_to_init*"},
};

static void exchange_blobs(void)
{
    static char mine[5000];
    onward_framework *framework;
    struct onward_boot_setup setup = {0};
    struct onward_cpus cpus;
    int rank, size;
    assert_ok(onward_framework_open(&onward_boot_framework, &framework));
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &setup.context));
    const struct onward_boot *boot = onward_framework_candidate(framework, 0)->component->ops;
    assert_ok(boot->join(&rank, &size, &cpus));
    assert_int_equal(size, 3);
    assert_ok(boot->attach(&setup));
    static const size_t lengths[] = {0, 315, 635, 4990};
    for (unsigned round = 0; round < COUNT(lengths); round++) {
        paint(mine, lengths[round] + (size_t)rank, (uint64_t)rank);
        assert_ok(boot->publish(round, (struct onward_blob){mine, lengths[round] + (size_t)rank}));
    }
    for (unsigned round = 0; round < COUNT(lengths); round++) {
        for (int peer = 0; peer < size; peer++) {
            struct onward_blob blob;
            assert_ok(boot->fetch(round, peer, &blob));
            assert_int_equal(blob.length, lengths[round] + (size_t)peer);
            assert_painted(blob.data, blob.length, (uint64_t)peer);
            free((void *)blob.data);
        }
    }
    boot->leave(true);
    onward_context_destroy(setup.context);
    onward_framework_close(framework);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "--exchange") != 0)
        return scripts_main(argc, argv, scripts, COUNT(scripts));
    exchange_blobs();
    return 0;
}
