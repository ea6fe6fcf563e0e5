/* `steps ATTEMPT` works without end on attempt 1, a step a second, and finishes at once on any other. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* MPI_Barrier would spin on a core for as long as a lost rank is awaited. */
static void barrier(void) {
    MPI_Request request;
    int done;

    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int tests = 1; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done; tests++)
        usleep(tests < 100 ? 10000 : 200000);
}

int main(int argc, char **argv) {
    int rank, ranks, endless = argc > 1 && atoi(argv[1]) == 1;

    setlinebuf(stdout);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    barrier();
    for (int step = 1; endless; step++) {
        if (rank == 0) printf("step %d on %d ranks\n", step, ranks);
        fflush(stdout);
        sleep(1);
        barrier();
    }
    if (rank == 0) puts("The work is finished");
    return MPI_Finalize();
}
