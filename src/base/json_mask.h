/* Copies JSON text with its secrets masked. Line breaks in strings stay, and the result is always
 * valid JSON in valid UTF-8. */
#pragma once

#include "base/buf.h"

/* Appends a string in its quotes. `escaped` is the inside of one. */
void json_mask_string(struct buf *out, struct span escaped);
/* Appends a document on one line, or null if it is not one. A file in base64 becomes its size. */
void json_mask_document(struct buf *out, struct span json);
