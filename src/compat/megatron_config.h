/* Megatron-LM's model_config.yaml, as the settings that send what its benchmark client sends. */
#pragma once

#include "plan/plan_file.h"

extern const struct plan_translator megatron_config;
