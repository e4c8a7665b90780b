/* A server's log through the masking, whole and in two parts. */
#include <stdlib.h>

#include "base/secrets.h"

#include "fuzz.h"

#define KNOWN "Known-secret-123"

void fuzz_one(struct span input) {
    secrets_add(span_of(KNOWN));
    struct buf whole = {0}, parts = {0};
    REQUIRE(secrets_mask_foreign(&whole, input, false) == input.len);
    char *head = fuzz_isolate((struct span){input.at, input.len / 2});
    size_t used = secrets_mask_foreign(&parts, (struct span){head, input.len / 2}, true);
    REQUIRE(used <= input.len / 2);
    secrets_mask_foreign(&parts, span_after(input, used), false);
    REQUIRE(!memmem(buf_text(&whole), whole.len, KNOWN, strlen(KNOWN)));
    REQUIRE(!memmem(buf_text(&parts), parts.len, KNOWN, strlen(KNOWN)));
    free(head);
    buf_fini(&whole);
    buf_fini(&parts);
}
