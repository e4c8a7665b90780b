/* Data sets in JSON: a list of records, or one per line. */
#include "input/json_records.h"
#include "workload/record.h"

struct reader {
    struct dataset_builder *builder;
    struct record record;
};

static void scan_record(void *context, struct json_scan *scan) {
    record_scan(&((struct reader *)context)->record, scan);
}

static bool keep_record(void *context, struct error *err) {
    struct reader *reader = context;
    return record_keep(&reader->record, reader->builder, err);
}

bool dataset_read_json(struct dataset_builder *builder, const char *path, struct error *err) {
    struct reader reader = {.builder = builder};
    struct json_records_reader records = {.scan = scan_record,
                                          .keep = keep_record,
                                          .context = &reader,
                                          .has_enough = &builder->dataset->is_cut};
    bool ok = json_records_read(path, &records, err);
    record_fini(&reader.record);
    return ok;
}
