/* Base64, by OpenSSL. */
#pragma once

#include "base/buf.h"

/* Two encoded stretches can be joined if the first held a multiple of three bytes. */
void base64_add(struct buf *out, struct span bytes);
/* Appends the decoded bytes. Line breaks are allowed. False if `text` is not base64. */
bool base64_decode(struct span text, struct buf *out);
