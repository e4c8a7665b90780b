#pragma once

#include "report/point_json.h"

#define result_replica_url(result, index) setup_url(&(result)->setup, index)
