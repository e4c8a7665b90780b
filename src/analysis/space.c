#include "analysis/space.h"

#include <math.h>
#include <stdlib.h>

/* NaN unless it is a number, with at most a unit after it, as in 0.9, 8k or 5ms. */
static double number_in(const char *text, const char **unit) {
    char *end;
    double number = strtod(text, &end);
    *unit = end;
    return end > text && !strpbrk(end, "0123456789") ? number : NAN;
}

static double *places_of(struct text_list values) {
    double *places = alloc_zeroed(values.count, sizeof *places);
    for (size_t i = 0; i < values.count; i++) {
        for (size_t j = 0; j < values.count; j++) {
            const char *unit, *other_unit;
            double excess =
                number_in(values.items[i], &unit) - number_in(values.items[j], &other_unit);
            if (isnan(excess) || strcmp(unit, other_unit) != 0) {
                free(places);
                return NULL;
            }
            places[i] += excess > 0 ? 1 / (double)(values.count - 1) : 0;
        }
    }
    return places;
}

void space_add_variable(struct space *space, struct span name, struct span values) {
    struct variable variable = {.name = text_store_keep(&space->texts, span_copy(name))};
    for (struct span value; span_split(&values, ",", &value);)
        APPEND(variable.values.items, variable.values.count) =
            text_store_keep(&space->texts, span_copy(span_trim(value)));
    variable.places = places_of(variable.values);
    APPEND(space->variables, space->variable_count) = variable;
}

/* How many settings there are of the variables from `first` on. */
static size_t size_from(const struct space *space, size_t first) {
    size_t size = 1;
    for (size_t i = first; i < space->variable_count; i++)
        size *= space->variables[i].values.count;
    return size;
}

size_t space_size(const struct space *space) { return size_from(space, 0); }

size_t space_value(const struct space *space, size_t setting, size_t variable) {
    return setting / size_from(space, variable + 1) % space->variables[variable].values.count;
}

const char *space_value_text(const struct space *space, size_t setting, size_t variable) {
    return space->variables[variable].values.items[space_value(space, setting, variable)];
}

size_t space_with_value(const struct space *space, size_t setting, size_t variable, size_t value) {
    size_t stride = size_from(space, variable + 1);
    return setting - stride * space_value(space, setting, variable) + stride * value;
}

double variable_distance(const struct variable *variable, size_t value, size_t other) {
    return variable->places ? fabs(variable->places[value] - variable->places[other])
                            : (double)(value != other);
}

double space_distance(const struct space *space, size_t setting, size_t other) {
    double sum = 0;
    for (size_t i = 0; i < space->variable_count; i++)
        sum += variable_distance(&space->variables[i], space_value(space, setting, i),
                                 space_value(space, other, i));
    return sum;
}

void space_add_setting(const struct space *space, size_t setting, struct buf *out) {
    for (size_t i = 0; i < space->variable_count; i++)
        buf_printf(out, "%s%s=%s", i ? " " : "", space->variables[i].name,
                   space_value_text(space, setting, i));
}

void space_fini(struct space *space) {
    for (size_t i = 0; i < space->variable_count; i++) {
        free(space->variables[i].values.items);
        free(space->variables[i].places);
    }
    free(space->variables);
    text_store_fini(&space->texts);
}
