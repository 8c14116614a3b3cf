#include "slurm/slowfs/delays.h"

#include "base/clock.h"

#include <stdlib.h>

bool delays_add(delays *list, delayed request, uint64_t latency) {
    delayed *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    const uint64_t now = clock_now();
    const uint64_t start = list->next_start > now ? list->next_start : now;
    list->next_start = start + list->spacing;
    *entry = request;
    entry->due = start + latency;

    entry->earlier = list->last;
    while (entry->earlier && entry->earlier->due > entry->due)
        entry->earlier = entry->earlier->earlier;
    entry->later = entry->earlier ? entry->earlier->later : list->first;
    *(entry->earlier ? &entry->earlier->later : &list->first) = entry;
    *(entry->later ? &entry->later->earlier : &list->last) = entry;
    if (++list->in_flight > list->most_in_flight)
        list->most_in_flight = list->in_flight;
    return true;
}

uint64_t delays_answer(delays *list) {
    delayed *entry = list->first;
    if (!entry)
        return UINT64_MAX;
    const uint64_t now = clock_now();
    if (entry->due > now)
        return entry->due - now;
    list->first = entry->later;
    *(entry->later ? &entry->later->earlier : &list->last) = NULL;
    list->in_flight--;
    entry->answer(entry);
    free(entry);
    return 0;
}
