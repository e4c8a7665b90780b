#pragma once

#include "report/point_json.h"
