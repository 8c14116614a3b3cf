#include "runtime/cli/version.h"

#include "cuda/device.h"
#include "io/hdf5/lock.h"
#include "riffle.h"
#include "runtime/cli/report.h"
#include "runtime/mpi/library.h"
#include "runtime/output/kernels.h"

#include <hdf5.h>
#include <stdio.h>

static json_t *describe_mpi(void) {
    char text[256];
    mpi_library_version(text, sizeof text);
    return report_text(*text ? text : NULL);
}

static json_t *describe_hdf5(void) {
    unsigned major = 0, minor = 0, release = 0;
    hdf5_lock();
    H5get_libversion(&major, &minor, &release);
    hdf5_unlock();
    return json_sprintf("%u.%u.%u", major, minor, release);
}

static json_t *describe_cuda(int version) {
    return version ? json_sprintf("%d.%d", version / 1000, version % 1000 / 10) : json_null();
}

static const char *text_or(const json_t *report, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(report, key));
    return text ? text : otherwise;
}

/* CMake pairs MPI with a parallel HDF5, and no MPI with a serial one. */
static void print(const json_t *report) {
    const bool has_mpi = text_or(report, "mpi", NULL) != NULL;
    printf("riffle %s\n", report_string(report, "riffle"));
    printf("MPI:            %s\n", text_or(report, "mpi", "not in this build"));
    printf("HDF5:           %s, %s\n", report_string(report, "hdf5"),
           has_mpi ? "parallel" : "serial");
    printf("CUDA:           %s", text_or(report, "cuda", "not in this build"));
    if (text_or(report, "cuda_driver", NULL))
        printf(", with a driver for %s", report_string(report, "cuda_driver"));
    else if (text_or(report, "cuda", NULL))
        fputs(", but this node has no driver", stdout);
    printf("\nvector kernels: %s\n", report_string(report, "kernels"));
}

riffle_status version_print(bool as_json, riffle_error *err) {
    int runtime, driver;
    device_versions(&runtime, &driver);
    json_t *report =
        json_pack("{ss so so so so ss}", "riffle", riffle_version(), "mpi", describe_mpi(), "hdf5",
                  describe_hdf5(), "cuda", describe_cuda(runtime), "cuda_driver",
                  describe_cuda(driver), "kernels", kernels_available()[0]->name);
    if (!report)
        return FAIL_MEMORY(err);
    if (as_json)
        report_print_json("", report);
    else
        print(report);
    json_decref(report);
    return RIFFLE_OK;
}
