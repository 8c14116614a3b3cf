// The public headers and the shared library, from C++.
#include "riffle.h"
#include "riffle_plan.h"
#ifdef WITH_MPI
#include "riffle_mpi.h"
#endif

#include <cstring>

int main() {
    riffle_batch batch = RIFFLE_BATCH_INIT;
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_source_info source = RIFFLE_SOURCE_INFO_INIT;
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    riffle_coordinates at = RIFFLE_COORDINATES_INIT;
    riffle_loader *loader = nullptr;
    bool refused = riffle_config_set_coordinates(nullptr, &at, nullptr) == RIFFLE_ERR_USAGE &&
                   riffle_next(loader, &batch, nullptr) == RIFFLE_ERR_USAGE &&
                   riffle_get_info(loader, &info, nullptr) == RIFFLE_ERR_USAGE &&
                   riffle_get_source(loader, 0, &source, nullptr) == RIFFLE_ERR_USAGE &&
                   riffle_stats(loader, &statistics, nullptr) == RIFFLE_ERR_USAGE;
#ifdef WITH_MPI
    refused &= riffle_open_mpi(nullptr, MPI_COMM_WORLD, &loader, nullptr) == RIFFLE_ERR_USAGE;
#endif
    return refused && std::strcmp(riffle_version(), RIFFLE_VERSION) == 0 ? 0 : 1;
}
