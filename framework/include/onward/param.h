/* Parameters, as a program sees them. Any thread may make these calls. */
#ifndef ONWARD_PARAM_H
#define ONWARD_PARAM_H

#include <onward/status.h>

/* Sets a parameter, above every other source; a NULL value takes that back. Both strings are
 * copied. The value is read and checked when its framework opens, so call this before
 * onward_init(). ONWARD_ERR_STATE if the framework is open; ONWARD_ERR_ARGUMENT, _MEMORY. */
ONWARD_API int onward_param_set(const char *name, const char *value);

#endif
