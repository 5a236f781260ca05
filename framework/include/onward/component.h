/* Everything that the author of a component needs. <onward.h> gives the rules for all calls. */
#ifndef ONWARD_COMPONENT_H
#define ONWARD_COMPONENT_H

#include <onward/boot.h>
#include <onward/btl.h>
#include <onward/coll_plan.h>
#include <onward/copy.h>
#include <onward/hang.h>
#include <onward/list.h>
#include <onward/mca.h>
#include <onward/segment.h>
#include <onward/spin.h>
#include <onward/strategy.h>
#include <onward/topology.h>
#include <onward/trace.h>

#endif
