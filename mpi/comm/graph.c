/* Graph topologies, which every rank knows whole, and distributed ones. */
#include "mpi/comm/topology.h"
#include "mpi/core/info.h"

#include <stdlib.h>
#include <string.h>

static int check_count(int count, const void *array, const char *what)
{
    if (count < 0)
        return OM_FAIL(MPI_ERR_ARG, "the number of %s is negative: %d", what, count);
    return array || count == 0 ? 0 : OM_FAIL(MPI_ERR_ARG, "the array of %s is NULL", what);
}

static int check_ranks(const int *ranks, int count, int size, const char *what)
{
    int error = check_count(count, ranks, what);
    for (int i = 0; i < count && !error; i++)
        if (ranks[i] < 0 || ranks[i] >= size)
            error = OM_FAIL(MPI_ERR_RANK, "entry %d of the %s is %d, but the ranks are 0 to %d", i,
                            what, ranks[i], size - 1);
    return error;
}

/* Gives the program as much of a list as it has room for. */
static int give(const int *list, int count, int *array, int room, const char *what)
{
    int error = check_count(room < count ? room : count, array, what);
    for (int i = 0; !error && i < count && i < room; i++)
        array[i] = list[i];
    return error;
}

/* Graphs */

struct graph {
    struct om_topology topology;
    int nodes;
    int lists[]; /* where each node's edges end, and then the edges */
};

static int edges_before(const int *ends, int node)
{
    return node > 0 ? ends[node - 1] : 0;
}

static int check_graph(const struct om_comm *comm, int nodes, const int *ends, const int *edges)
{
    int error = check_count(nodes, ends, "nodes");
    if (!error && nodes > comm->size)
        error = OM_FAIL(MPI_ERR_ARG, "the graph has %d nodes, but the communicator only %d ranks",
                        nodes, comm->size);
    for (int i = 0; i < nodes && !error; i++)
        if (ends[i] < edges_before(ends, i))
            error = OM_FAIL(MPI_ERR_ARG,
                            "entry %d of the index is below the one before it: it "
                            "counts the edges of all nodes so far",
                            i);
    return error ? error : check_ranks(edges, edges_before(ends, nodes), nodes, "edges");
}

static struct onward_neighbours neighbours_of(const int *ends, const int *edges, int node)
{
    int first = edges_before(ends, node), count = ends[node] - first;
    const int *list = count > 0 ? edges + first : NULL;
    return (struct onward_neighbours){count, count, list, list};
}

int PMPI_Graph_create(MPI_Comm comm_old, int nnodes, const int indx[], const int edges[],
                      int reorder, MPI_Comm *comm_graph)
{
    (void)reorder;
    struct om_comm *comm;
    int error = om_comm_get_kind(comm_old, false, &comm);
    if (error || (error = OM_CHECK_POINTER(comm_graph)) ||
        (error = check_graph(comm, nnodes, indx, edges)))
        return om_raise(comm_old, __func__, error);
    size_t nodes = (size_t)nnodes, total = nodes + (size_t)edges_before(indx, nnodes);
    struct graph *graph = om_topology_new(MPI_GRAPH, sizeof *graph + total * sizeof(int));
    for (size_t i = 0; graph && i < total; i++)
        graph->lists[i] = i < nodes ? indx[i] : edges[i - nodes];
    if (graph)
        graph->nodes = nnodes;
    bool inside = comm->rank < nnodes;
    struct onward_neighbours neighbours =
        inside ? neighbours_of(indx, edges, comm->rank) : (struct onward_neighbours){0};
    return om_raise(comm_old, __func__,
                    om_topology_create(comm, inside ? 0 : MPI_UNDEFINED,
                                       (struct om_topology *)graph, &neighbours, comm_graph));
}

int PMPI_Graph_map(MPI_Comm comm, int nnodes, const int indx[], const int edges[], int *newrank)
{
    struct om_comm *self;
    int error = om_comm_get_kind(comm, false, &self);
    if (!error && !(error = check_graph(self, nnodes, indx, edges)) &&
        !(error = OM_CHECK_POINTER(newrank)))
        *newrank = self->rank < nnodes ? self->rank : MPI_UNDEFINED;
    return om_raise(comm, __func__, error);
}

static int get_graph(MPI_Comm handle, const struct graph **graph)
{
    struct om_comm *comm;
    int error = om_topology_get(handle, MPI_GRAPH, &comm);
    if (!error)
        *graph = (const struct graph *)comm->topology;
    return error;
}

int PMPI_Graphdims_get(MPI_Comm comm, int *nnodes, int *nedges)
{
    const struct graph *graph;
    int error = get_graph(comm, &graph);
    if (!error && !(error = OM_CHECK_POINTER(nnodes)) && !(error = OM_CHECK_POINTER(nedges))) {
        *nnodes = graph->nodes;
        *nedges = edges_before(graph->lists, graph->nodes);
    }
    return om_raise(comm, __func__, error);
}

int PMPI_Graph_get(MPI_Comm comm, int maxindex, int maxedges, int indx[], int edges[])
{
    const struct graph *graph;
    int error = get_graph(comm, &graph);
    if (!error && !(error = give(graph->lists, graph->nodes, indx, maxindex, "nodes")))
        error = give(graph->lists + graph->nodes, edges_before(graph->lists, graph->nodes), edges,
                     maxedges, "edges");
    return om_raise(comm, __func__, error);
}

static int get_node(MPI_Comm handle, int rank, struct onward_neighbours *neighbours)
{
    const struct graph *graph;
    int error = get_graph(handle, &graph);
    if (error)
        return error;
    if (rank < 0 || rank >= graph->nodes)
        return OM_FAIL(MPI_ERR_RANK, "there is no rank %d in a graph of %d", rank, graph->nodes);
    *neighbours = neighbours_of(graph->lists, graph->lists + graph->nodes, rank);
    return 0;
}

int PMPI_Graph_neighbors_count(MPI_Comm comm, int rank, int *nneighbors)
{
    struct onward_neighbours node;
    int error = get_node(comm, rank, &node);
    if (!error && !(error = OM_CHECK_POINTER(nneighbors)))
        *nneighbors = node.source_count;
    return om_raise(comm, __func__, error);
}

int PMPI_Graph_neighbors(MPI_Comm comm, int rank, int maxneighbors, int neighbors[])
{
    struct onward_neighbours node;
    int error = get_node(comm, rank, &node);
    if (!error)
        error = give(node.sources, node.source_count, neighbors, maxneighbors, "neighbours");
    return om_raise(comm, __func__, error);
}

/* Distributed graphs. The group has the neighbours. */

struct distributed {
    struct om_topology topology;
    bool weighted;
    int weights[]; /* of the sources, and then of the destinations */
};

static int check_weights(const int *weights, int count)
{
    if (weights == MPI_UNWEIGHTED)
        return 0;
    int error = check_count(count, weights == MPI_WEIGHTS_EMPTY ? NULL : weights, "weights");
    for (int i = 0; i < count && !error; i++)
        if (weights[i] < 0)
            error = OM_FAIL(MPI_ERR_ARG, "weight %d is negative: %d", i, weights[i]);
    return error;
}

static int distribute(const struct om_comm *comm, const struct onward_neighbours *neighbours,
                      bool weighted, const int *source_weights, const int *destination_weights,
                      MPI_Comm *made)
{
    size_t sources = (size_t)neighbours->source_count;
    size_t total = weighted ? sources + (size_t)neighbours->destination_count : 0;
    struct distributed *graph =
        om_topology_new(MPI_DIST_GRAPH, sizeof *graph + total * sizeof(int));
    for (size_t i = 0; graph && i < total; i++)
        graph->weights[i] = i < sources ? source_weights[i] : destination_weights[i - sources];
    if (graph)
        graph->weighted = weighted;
    return om_topology_create(comm, 0, (struct om_topology *)graph, neighbours, made);
}

int PMPI_Dist_graph_create_adjacent(MPI_Comm comm_old, int indegree, const int sources[],
                                    const int sourceweights[], int outdegree,
                                    const int destinations[], const int destweights[],
                                    MPI_Info info, int reorder, MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct om_comm *comm;
    int error = om_comm_get_kind(comm_old, false, &comm);
    if (!error && !(error = om_info_check(info)) && !(error = OM_CHECK_POINTER(comm_dist_graph)) &&
        !(error = check_ranks(sources, indegree, comm->size, "sources")) &&
        !(error = check_ranks(destinations, outdegree, comm->size, "destinations")) &&
        !(error = check_weights(sourceweights, indegree)) &&
        !(error = check_weights(destweights, outdegree)))
        error = distribute(comm,
                           &(struct onward_neighbours){indegree, outdegree, sources, destinations},
                           sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED,
                           sourceweights, destweights, comm_dist_graph);
    return om_raise(comm_old, __func__, error);
}

/* Any rank may name any edge. It tells both ends, which list their edges in the order of the ranks
 * that named them; so the two agree on the order of edges that join the same ranks. */

struct edge_end {
    int peer, weight;
    int outgoing;
};

/* The ends that this rank has for each rank, or from each. */
struct ends {
    size_t *counts;
    struct onward_buffer *blocks;
    struct edge_end *all;
    size_t total;
};

/* Gives each rank's block its room, as `counts` says, and leaves it empty unless `full`. */
static int make_room(struct ends *ends, int ranks, bool full)
{
    for (int i = 0; i < ranks; i++)
        ends->total += ends->counts[i];
    ends->blocks = malloc((size_t)ranks * sizeof *ends->blocks);
    ends->all = calloc(ends->total + 1, sizeof *ends->all);
    if (!ends->blocks || !ends->all)
        return om_no_memory();
    struct edge_end *next = ends->all;
    for (int i = 0; i < ranks; next += ends->counts[i++])
        ends->blocks[i] = (struct onward_buffer){next, full ? ends->counts[i] * sizeof *next : 0};
    return 0;
}

static void add_end(struct ends *ends, int rank, struct edge_end end)
{
    if (!ends->blocks) {
        ends->counts[rank]++;
        return;
    }
    struct onward_buffer *block = &ends->blocks[rank];
    memcpy((char *)block->data + block->length, &end, sizeof end);
    block->length += sizeof end;
}

struct named_edges {
    int count;
    const int *sources, *degrees, *destinations, *weights;
};

/* Counts the ends, or files them once they have room. */
static void add_ends(struct ends *ends, const struct named_edges *named)
{
    for (int i = 0, edge = 0; i < named->count; i++) {
        for (int last = edge + named->degrees[i]; edge < last; edge++) {
            int from = named->sources[i], to = named->destinations[edge];
            int weight = named->weights == MPI_UNWEIGHTED ? 1 : named->weights[edge];
            add_end(ends, from, (struct edge_end){to, weight, true});
            add_end(ends, to, (struct edge_end){from, weight, false});
        }
    }
}

static int exchange_ends(const struct om_comm *comm, const struct named_edges *named,
                         struct ends *out, struct ends *in)
{
    out->counts = calloc((size_t)comm->size, sizeof *out->counts);
    in->counts = calloc((size_t)comm->size, sizeof *in->counts);
    if (!out->counts || !in->counts)
        return om_no_memory();
    add_ends(out, named);
    int error = onward_alltoall(comm->group, out->counts, in->counts, sizeof *in->counts);
    if (error || (error = make_room(out, comm->size, false)) ||
        (error = make_room(in, comm->size, true)))
        return error;
    add_ends(out, named);
    return onward_collective_run(
        comm->group,
        &(struct onward_collective){ONWARD_ALLTOALLV, .ins = out->blocks, .outs = in->blocks});
}

static int adopt_ends(const struct om_comm *comm, const struct ends *ends, bool weighted,
                      MPI_Comm *made)
{
    int *peers = calloc(2 * ends->total + 1, sizeof *peers), counts[2] = {0}, next = 0;
    if (!peers)
        return om_topology_create(comm, 0, NULL, NULL, made);
    int *weights = peers + ends->total;
    for (int outgoing = 0; outgoing < 2; outgoing++) {
        for (const struct edge_end *end = ends->all; end < ends->all + ends->total; end++) {
            if (end->outgoing != outgoing)
                continue;
            counts[outgoing]++;
            peers[next] = end->peer;
            weights[next++] = end->weight;
        }
    }
    int error = distribute(
        comm, &(struct onward_neighbours){counts[0], counts[1], peers, peers + counts[0]}, weighted,
        weights, weights + counts[0], made);
    free(peers);
    return error;
}

static int check_named(const struct om_comm *comm, const struct named_edges *named)
{
    int edges = 0, error = check_ranks(named->sources, named->count, comm->size, "sources");
    if (error || (error = check_count(named->count, named->degrees, "degrees")))
        return error;
    for (int i = 0; i < named->count; i++)
        if (named->degrees[i] < 0 || __builtin_add_overflow(edges, named->degrees[i], &edges))
            return OM_FAIL(MPI_ERR_ARG,
                           "degree %d is %d; give 0 or more, and in all at most INT_MAX", i,
                           named->degrees[i]);
    error = check_ranks(named->destinations, edges, comm->size, "destinations");
    return error ? error : check_weights(named->weights, edges);
}

int PMPI_Dist_graph_create(MPI_Comm comm_old, int n, const int sources[], const int degrees[],
                           const int destinations[], const int weights[], MPI_Info info,
                           int reorder, MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct om_comm *comm;
    struct named_edges named = {n, sources, degrees, destinations, weights};
    struct ends ends[2] = {0};
    int error = om_comm_get_kind(comm_old, false, &comm);
    if (!error && !(error = om_info_check(info)) && !(error = OM_CHECK_POINTER(comm_dist_graph)) &&
        !(error = check_named(comm, &named)) &&
        !(error = exchange_ends(comm, &named, &ends[0], &ends[1])))
        error = adopt_ends(comm, &ends[1], weights != MPI_UNWEIGHTED, comm_dist_graph);
    for (int i = 0; i < 2; i++) {
        free(ends[i].counts);
        free(ends[i].blocks);
        free(ends[i].all);
    }
    return om_raise(comm_old, __func__, error);
}

int PMPI_Dist_graph_neighbors_count(MPI_Comm comm, int *indegree, int *outdegree, int *weighted)
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_DIST_GRAPH, &self);
    if (!error && !(error = OM_CHECK_POINTER(indegree)) && !(error = OM_CHECK_POINTER(outdegree)) &&
        !(error = OM_CHECK_POINTER(weighted))) {
        *indegree = onward_group_neighbours(self->group)->source_count;
        *outdegree = onward_group_neighbours(self->group)->destination_count;
        *weighted = ((const struct distributed *)self->topology)->weighted;
    }
    return om_raise(comm, __func__, error);
}

int PMPI_Dist_graph_neighbors(MPI_Comm comm, int maxindegree, int sources[], int sourceweights[],
                              int maxoutdegree, int destinations[], int destweights[])
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_DIST_GRAPH, &self);
    if (error)
        return om_raise(comm, __func__, error);
    const struct distributed *graph = (const struct distributed *)self->topology;
    const struct onward_neighbours *all = onward_group_neighbours(self->group);
    int in = all->source_count, out = all->destination_count;
    if (!(error = give(all->sources, in, sources, maxindegree, "sources")))
        error = give(all->destinations, out, destinations, maxoutdegree, "destinations");
    if (!error && graph->weighted && om_is_object(sourceweights))
        error = give(graph->weights, in, sourceweights, maxindegree, "weights");
    if (!error && graph->weighted && om_is_object(destweights))
        error = give(graph->weights + in, out, destweights, maxoutdegree, "weights");
    return om_raise(comm, __func__, error);
}
