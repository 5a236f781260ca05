/* What the runtime asks of the mca layer. */
#ifndef OW_MCA_H
#define OW_MCA_H

#include <onward/mca.h>

/* Looks for settings that name no parameter of any framework or component, whether selected or
 * not. One from the command line or the program is ONWARD_ERR_PARAM; others are logged if `warn`.
 * `builtin` ends with NULL. */
int ow_params_check_names(const struct onward_framework_spec *const *builtin, bool warn);

/* Whether this process is the one that tells the user what every rank would find. */
bool ow_speaks_for_job(void);

#endif
