/* Graph topologies, and the neighbourhood collectives on every kind of topology. */
#include "mpi/support.h"

enum { RANKS = 4, MANY = 300 };

#define INTS(...) ((int[]){__VA_ARGS__})
#define assert_ints(array, ...) \
    assert_memory_equal(array, INTS(__VA_ARGS__), sizeof INTS(__VA_ARGS__))

/* Along the first axis both neighbours are the same rank, along the second this one, and the third
 * has ends. */
MPI_TEST(blocks_cross_on_a_grid)
{
    MPI_Comm grid, line;
    int out[6], in[6] = {-1, -1, -1, -1, -1, -1}, across = rank ^ 2, beside = rank ^ 1;
    MPI_Cart_create(WORLD, 3, INTS(2, 1, 2), INTS(1, 1, 0), 0, &grid);
    for (int i = 0; i < 6; i++)
        out[i] = 10 * rank + i;
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, grid);
    assert_ints(in, 10 * across + 1, 10 * across, 10 * rank + 3, 10 * rank + 2,
                rank % 2 ? 10 * beside + 5 : -1, rank % 2 ? -1 : 10 * beside + 4);
    MPI_Cart_sub(grid, INTS(1, 0, 0), &line);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, line);
    assert_ints(in, across, across);
}

MPI_TEST(a_graph_is_known_whole)
{
    MPI_Comm graph, copy;
    int index[3], edges[4], count, total, in[2] = {-1, -1};
    MPI_Graph_create(WORLD, 3, INTS(2, 3, 4), INTS(2, 1, 0, 0), 1, &graph);
    MPI_Graph_map(WORLD, 3, INTS(2, 3, 4), INTS(2, 1, 0, 0), &count);
    assert_int_equal(count, rank < 3 ? rank : MPI_UNDEFINED);
    assert_int_equal(graph == MPI_COMM_NULL, rank == 3);
    if (rank == 3)
        return;
    MPI_Comm_dup(graph, &copy);
    MPI_Comm_free(&graph);
    MPI_Topo_test(copy, &count);
    assert_int_equal(count, MPI_GRAPH);
    MPI_Graphdims_get(copy, &count, &total);
    MPI_Graph_get(copy, count, total, index, edges);
    assert_ints(index, 2, 3, 4);
    assert_ints(edges, 2, 1, 0, 0);
    MPI_Graph_neighbors_count(copy, 0, &count);
    MPI_Graph_neighbors(copy, 0, count, edges);
    assert_ints(edges, 2, 1);
    MPI_Neighbor_allgatherv(&rank, 1, MPI_INT, in, INTS(1, 1), INTS(1, 0), MPI_INT, copy);
    assert_ints(in, rank ? -1 : 1, rank ? 0 : 2);
}

/* Rank 3 names every edge: many from each of the others to the next, and none of its own. */
MPI_TEST(any_rank_may_name_an_edge)
{
    static int targets[3 * MANY], weights[3 * MANY], from[MANY], to[MANY], out[MANY], in[MANY];
    for (int i = 0; i < 3 * MANY; i++) {
        targets[i] = (i / MANY + 1) % 3;
        weights[i] = i;
    }
    MPI_Comm graph;
    MPI_Request request;
    int sources, destinations, weighted, before = (rank + 2) % 3;
    MPI_Dist_graph_create(WORLD, rank == 3 ? 3 : 0, INTS(0, 1, 2), INTS(MANY, MANY, MANY), targets,
                          rank == 3 ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &sources, &destinations, &weighted);
    assert_ints(INTS(sources, destinations, weighted), rank < 3 ? MANY : 0, rank < 3 ? MANY : 0, 1);
    MPI_Dist_graph_neighbors(graph, MANY, from, in, MANY, to, out);
    for (int i = 0; i < sources; i++)
        assert_ints(INTS(from[i], in[i], to[i], out[i]), before, before * MANY + i, (rank + 1) % 3,
                    rank * MANY + i);
    MPI_Neighbor_alltoall_init(out, 1, MPI_INT, in, 1, MPI_INT, graph, MPI_INFO_NULL, &request);
    for (int run = 1; run <= 2; run++) {
        for (int i = 0; i < MANY; i++)
            out[i]++;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < sources; i++)
            assert_int_equal(in[i], before * MANY + i + run);
    }
    MPI_Request_free(&request);
}

/* Long messages to more neighbours than any window of sends would hold, in opposite orders. */
MPI_TEST(a_round_has_no_limit)
{
    enum { EDGES = 80, LENGTH = 20000 };
    static char out[EDGES][LENGTH], in[EDGES][LENGTH];
    int peers[EDGES], counts[EDGES];
    MPI_Aint starts[EDGES];
    MPI_Datatype types[EDGES];
    for (int i = 0; i < EDGES; i++) {
        peers[i] = (rank + 1 + i / (EDGES / 2) * 2) % size;
        counts[i] = LENGTH;
        starts[i] = i * LENGTH;
        types[i] = MPI_BYTE;
        paint(out[i], LENGTH, (uint64_t)rank * EDGES + (uint64_t)i);
    }
    MPI_Comm graph;
    MPI_Request request;
    MPI_Dist_graph_create_adjacent(WORLD, EDGES, peers, MPI_UNWEIGHTED, EDGES, peers,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Ineighbor_alltoallw(out, counts, starts, types, in, counts, starts, types, graph, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < EDGES; i++)
        assert_painted(in[i], LENGTH,
                       (uint64_t)peers[i] * EDGES + ((uint64_t)i + EDGES / 2) % EDGES);
}

MPI_TEST(mistakes_are_named)
{
    MPI_Comm made;
    int number;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_Neighbor_allgather(&rank, 1, MPI_INT, &number, 1, MPI_INT, WORLD),
                     MPI_ERR_TOPOLOGY, "no topology");
    assert_mpi_error(MPI_Graph_neighbors_count(WORLD, 0, &number), MPI_ERR_TOPOLOGY,
                     "MPI_Graph_create makes one");
    assert_mpi_error(MPI_Graph_create(WORLD, 2, INTS(1, 2), INTS(1, 0), 0, &made), MPI_ERR_ARG,
                     "2 nodes");
    assert_mpi_error(MPI_Graph_create(WORLD, 1, INTS(1), INTS(1), 0, &made), MPI_ERR_RANK,
                     "entry 0 of the edges is 1");
    assert_mpi_error(MPI_Dist_graph_create_adjacent(WORLD, 1, INTS(0), INTS(-1), 0, NULL,
                                                    MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &made),
                     MPI_ERR_ARG, "weight 0 is negative");
    assert_mpi_error(MPI_Dist_graph_create(WORLD, 1, INTS(0), INTS(-1), NULL, MPI_UNWEIGHTED,
                                           MPI_INFO_NULL, 0, &made),
                     MPI_ERR_ARG, "degree 0 is -1");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(blocks_cross_on_a_grid), .ranks = RANKS},
        {MPI_SCENARIO(a_graph_is_known_whole), .ranks = RANKS},
        {MPI_SCENARIO(any_rank_may_name_an_edge), .ranks = RANKS},
        {MPI_SCENARIO(a_round_has_no_limit), .ranks = RANKS},
        {MPI_SCENARIO(mistakes_are_named), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
