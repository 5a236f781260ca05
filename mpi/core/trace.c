/* What the bindings need to tell tracers of a call. */
#include "mpi/core/front.h"

#include <onward/trace.h>

bool om_front_traces = false;
extern bool om_traces __attribute__((alias("om_front_traces")));

bool om_trace_begin(const char *call)
{
    onward_trace_call_begin(call);
    return true;
}

void om_trace_end(void)
{
    onward_trace_call_end();
}
