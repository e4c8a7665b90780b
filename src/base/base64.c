#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

#include "base/memory.h"

void base64_add(struct buf *out, struct span bytes) {
    unsigned char *to = (unsigned char *)buf_reserve(out, (bytes.len + 2) / 3 * 4);
    out->len += (size_t)EVP_EncodeBlock(to, (const unsigned char *)bytes.at, (int)bytes.len);
}

bool base64_decode(struct span text, struct buf *out) {
    unsigned char *to = (unsigned char *)buf_reserve(out, text.len + 3);
    EVP_ENCODE_CTX *decoder = must(EVP_ENCODE_CTX_new());
    int len = 0, last_len = 0;
    EVP_DecodeInit(decoder);
    /* OpenSSL would take a hyphen for the end. */
    bool ok =
        text.len <= INT_MAX && !memchr(text.at, '-', text.len) &&
        EVP_DecodeUpdate(decoder, to, &len, (const unsigned char *)text.at, (int)text.len) >= 0 &&
        EVP_DecodeFinal(decoder, to + len, &last_len) > 0;
    EVP_ENCODE_CTX_free(decoder);
    out->len += ok ? (size_t)(len + last_len) : 0;
    return ok;
}
