/* The launcher's parameters. They are declared here, since every rank checks their names. */
#include "boot/hosts.h"

#include <onward/launch.h>

static bool redirect;
static const char *remote;

const struct onward_framework_spec ow_launch_framework = {
    .name = "launch",
    .help = "How onward-run starts ranks",
    .params =
        (const struct onward_param[]){
            {"redirect", ONWARD_PARAM_BOOL, &redirect, "true", .level = 2,
             .help = "Makes programs that were built for MPICH or for the standard ABI use Onward, "
                     "by LD_LIBRARY_PATH and LD_PRELOAD"},
            {"remote", ONWARD_PARAM_STRING, &remote, "", .level = 2,
             .help = "The launcher, with any options, that starts a job with other hosts: an "
                     "mpiexec.hydra, Open MPI's mpirun or srun; empty takes one that is installed"},
            {0},
        },
    .no_components = true,
};

int onward_launch_params(struct onward_launch_params *params)
{
    onward_framework *framework;
    int status = onward_framework_open(&ow_launch_framework, &framework);
    if (status != ONWARD_OK)
        return status;
    if (strlen(remote) < sizeof params->remote) {
        params->redirect = redirect;
        snprintf(params->remote, sizeof params->remote, "%s", remote);
    } else {
        status = onward_fail(ONWARD_ERR_PARAM, "launch_base_remote must be under %zu bytes",
                             sizeof params->remote);
    }
    onward_framework_close(framework);
    return status;
}
