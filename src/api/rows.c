#include "api/rows.h"

#include "base/json.h"
#include "engines/request_fields.h"

static const char *api_of_batch_url(const char *url, struct error *err) {
    const struct api *api = api_in_url(url);
    if (api && api_has(api, TAKES_ROW_FIELDS))
        return api->name;
    error_set(err, ERROR_INPUT, "the url must be that of %s", api_names(TAKES_ROW_FIELDS).text);
    return NULL;
}

struct row_apis api_for_rows(void) {
    return (struct row_apis){api_first_with(HAS_ROLES | TAKES_ROW_FIELDS)->name, api_of_batch_url};
}

static bool check_scripts(const struct api *api, const struct scripts *scripts, struct error *err) {
    bool has_fields = false;
    for (size_t i = 0; i < scripts->step_count; i++)
        has_fields |= scripts->steps[i].fields.len > 0;
    unsigned needed = (scripts->needs_roles ? HAS_ROLES : 0) | (has_fields ? TAKES_ROW_FIELDS : 0);
    return !api || api_has(api, needed) ||
           fail(err,
                "the sessions have %s, which the %s API cannot take; use --api %s, or a server "
                "that has it",
                scripts->needs_roles ? "tools or several parts" : "request fields of their own",
                api->name, api_names(needed | GENERATES).text);
}

static bool has_whole_bodies(const struct dataset *dataset) {
    return dataset->row_count && dataset->rows->form == FORM_BODY;
}

/* Chat's messages and tools can be translated, but a batch file's bodies go as they are. */
static bool takes_rows(const struct api *api, const struct dataset *dataset) {
    return !dataset->api || api == api_named(dataset->api) ||
           (api && api->shapes && !has_whole_bodies(dataset));
}

bool api_check_flag(const struct api *api, const struct workload *workload, struct error *err) {
    if (workload->scripts.count)
        return check_scripts(api, &workload->scripts, err);
    const struct api *needed = api_named(workload->dataset.api);
    /* Without --api, the plan was made for an API that generates. */
    return takes_rows(api, &workload->dataset) || (!api && api_has(needed, GENERATES)) ||
           fail(err, "%s holds requests for the %s API; use --api %s", workload->options->dataset,
                needed->name, needed->name);
}

bool api_check_rows(const struct api *api, const struct workload *workload, struct error *err) {
    const struct dataset *dataset = &workload->dataset;
    const char *path = workload->options->dataset;
    if (workload->scripts.count)
        return check_scripts(api, &workload->scripts, err);
    if (!takes_rows(api, dataset))
        return fail(err,
                    "%s holds requests for the %s API, but the URL names %s; leave its route out",
                    path, dataset->api, api->name);
    return !dataset->has_fields || api_has(api, TAKES_ROW_FIELDS) ||
           fail(err,
                "the rows of %s have request fields of their own, which %s cannot take yet; set "
                "them for all with --model and --extra-body",
                path, api->title ? api->title : api->name);
}

struct api_choices api_choices_for(const struct api_choices *probed,
                                   const struct workload *workload) {
    const struct dataset *dataset = &workload->dataset;
    struct api_choices choices = *probed;
    choices.asks_for_several |=
        ((dataset->traits | workload->scripts.traits) & ASKS_FOR_SEVERAL) != 0;
    choices.sends_whole_bodies = has_whole_bodies(dataset);
    /* A batch file's bodies, and the transcripts of real audio, end where the model ends them. */
    if (dataset->row_count && (choices.sends_whole_bodies || workload->sends_only_audio) &&
        !workload->options->lengths.items->output.max)
        choices.fields &= ~(unsigned)FIELD_IGNORE_EOS;
    return choices;
}

json_t *api_template_fingerprint(const struct api_template *template,
                                 const struct workload *workload) {
    struct api_choices choices = api_choices_for(&template->choices, workload);
    json_t *fields = json_masked(
        template->nested_fields ? template->nested_fields : template->fixed_fields, true);
    if (choices.fields & FIELD_IGNORE_EOS && !json_object_get(choices.extra_body, "ignore_eos") &&
        api_withholds_ignore_eos(&choices, workload->dataset.traits | workload->scripts.traits))
        json_object_set_new(fields, "ignore_eos", json_string("not with a schema or tools"));
    static const char *const compared_elsewhere[] = {"model", "stream", "stream_options"};
    for (size_t i = 0; i < COUNT_OF(compared_elsewhere); i++)
        json_object_del(fields, compared_elsewhere[i]);
    return fields;
}

unsigned api_traits_for_media(const struct workload *workload) {
    return (workload_sends(workload, PART_IMAGE) ? TAKES_IMAGES : 0) |
           (workload_sends(workload, PART_AUDIO) ? TAKES_AUDIO : 0);
}

bool api_check_media(const struct api *api, const struct workload *workload, struct error *err) {
    unsigned needed = api_traits_for_media(workload), lacking = api ? needed & ~api->traits : 0;
    return !lacking || fail(err, "the %s API takes no %s; use --api %s", api->name,
                            lacking & TAKES_IMAGES ? "images" : "audio", api_names(needed).text);
}
