/* Which proxy, if any, the environment names for a URL. */
#pragma once

#include "net/url.h"

/* Leaves `proxy` zeroed for a direct connection. Loopback is never proxied. */
bool proxy_for(const struct url *target, struct url *proxy, struct error *err);
/* Whether a NO_PROXY list exempts the target. */
bool proxy_is_bypassed(const struct url *target, const char *no_proxy);
