/* Hides from ThreadSanitizer what Open MPI copies while it advances pending messages.
 *
 * Any thread inside MPI advances the messages of all threads, and so reads and writes their
 * buffers. Open MPI then tells the owner through atomics that ThreadSanitizer cannot see, so the
 * owner's next access looks like a race. tests/tsan.supp cannot cover that: a suppression needs the
 * stack of the earlier access, which is lost if that thread has done much since. So these accesses
 * are not recorded at all. Other MPIs never call this function. */
#include <dlfcn.h>

void AnnotateIgnoreWritesBegin(const char *file, int line); /* also ignores reads */
void AnnotateIgnoreWritesEnd(const char *file, int line);

/* It returns a count since Open MPI 5. Before that it returns nothing, and no caller looks. */
__attribute__((visibility("default"))) int opal_progress(void);

int opal_progress(void) {
    static _Thread_local int (*original)(void);
    if (!original)
        *(void **)&original = dlsym(RTLD_NEXT, "opal_progress");
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    const int events = original();
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    return events;
}
