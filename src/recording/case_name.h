/* What a run without cases or --vary is called, in its result and in a baseline. */
#pragma once

#define UNNAMED_CASE "default"
