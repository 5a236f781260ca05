#ifndef TEST_VARIANTS_H
#define TEST_VARIANTS_H

#include "tools/run/script.h"

#include <stdlib.h>

/* Runs scripts whose variants are each transport under each strategy, with both of mx's drivers.
 * Loading libfabric is slow, so it is left out unless FABRIC is set. */
static inline int faults_main(int argc, char **argv, const struct script *scripts, size_t count)
{
    const char *variants[] = {
        "btl=self,sm progress=default",
        "btl=self,sm progress=async",
        "btl=self,tcp progress=default",
        "btl=self,tcp progress=async",
        "btl=self,mx btl_mx_driver=myrinet progress=default",
        "btl=self,mx btl_mx_driver=myrinet progress=async",
        getenv("FABRIC") ? "btl=self,mx btl_mx_driver=libfabric progress=default" : NULL,
        "btl=self,mx btl_mx_driver=libfabric progress=async",
        NULL,
    };
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/components/btl_mx/.libs"), 1);
    setenv("STARVE", source_path("test/faults/starve"), 1);
    return scripts_main_over(argc, argv, scripts, count, variants);
}

#endif
