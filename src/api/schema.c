#include "api/schema.h"

#include "base/json.h"
#include "input/json_file.h"

static bool is_schema(const json_t *value) {
    static const char *const keywords[] = {"type",  "properties", "items", "$ref", "enum",
                                           "const", "anyOf",      "oneOf", "allOf"};
    const char *type = json_text_or(value, "type", "object");
    if (!span_is_among(span_of(type), "object array string number integer boolean null"))
        return false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (json_object_get(value, keywords[i]))
            return true;
    return false;
}

static json_t *unwrap(json_t *value) {
    static const char *const wrappers[] = {"response_format", "text",        "output_config",
                                           "format",          "json_schema", "schema"};
    for (size_t i = 0; i < COUNT_OF(wrappers) && !is_schema(value); i++)
        if (json_object_get(value, wrappers[i]))
            value = json_object_get(value, wrappers[i]);
    return value;
}

json_t *schema_read(const char *path, struct error *err) {
    struct json_file file;
    json_t *schema = NULL;
    if (json_file_read(&file, path, err)) {
        json_t *value = unwrap(json_array_get(file.documents, 0));
        if (json_array_size(file.documents) == 1 && is_schema(value))
            schema = json_incref(value);
        else
            error_set(err, ERROR_INPUT,
                      "%s is not one JSON schema; write one like {\"type\": \"object\", "
                      "\"properties\": {\"name\": {\"type\": \"string\"}}}",
                      path);
    }
    json_file_fini(&file);
    return schema;
}
