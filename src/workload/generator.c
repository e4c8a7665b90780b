#include "workload/generator.h"

#include <math.h>

#include "base/clock.h"
#include "base/memory.h"

void generator_init(struct generator *generator, struct workload *workload, struct range input,
                    struct joints joints, uint64_t key) {
    *generator =
        (struct generator){.workload = workload, .joints = joints, .key = key, .shards = 1};

    for (size_t i = 0; i < workload->corpus_count; i++)
        if (!memcmp(&workload->corpora[i].input, &input, sizeof input))
            generator->corpus = &workload->corpora[i].corpus;
    if (!workload->trace.block_count)
        return;
    /* Made at its full size, since growing would stall the load. Unused pages cost nothing. */
    size_t room = 2;
    while (room < workload->trace.block_count + workload->trace.block_count / 4)
        room *= 2;
    generator->seen_blocks = alloc_zeroed(room, sizeof *generator->seen_blocks);
    generator->seen_mask = room - 1;
}

size_t generator_item_count(const struct generator *generator) {
    const struct workload *workload = generator->workload;
    return generator->corpus ? generator->corpus->start_count
                             : workload->dataset.row_count + workload->trace.row_count;
}

static bool uses_rows(const struct generator *generator) {
    return generator->workload->dataset.row_count && !generator->corpus;
}

static const struct dataset_row *row_of(const struct generator *generator, size_t item) {
    const struct dataset *dataset = &generator->workload->dataset;
    return &dataset->rows[item % dataset->row_count];
}

static const struct dataset_turn *turn_of(const struct generator *generator, size_t item,
                                          int32_t turn) {
    return &generator->workload->dataset
                .turns[row_of(generator, item)->first_turn + (uint32_t)turn];
}

/* The warm-up takes a data set's last rows, so that the measured ones are always its first. */
static size_t next_item(struct generator *generator, bool is_warmup) {
    size_t count = generator_item_count(generator),
           step = (size_t)generator->workload->settings.inputs;
    size_t *taken = is_warmup ? &generator->warmup_items : &generator->items,
           item = *taken * generator->shards + generator->shard * step;
    *taken += step;
    if (generator->warms_up_in_order)
        return is_warmup ? item : generator->warmup_items + item;
    return is_warmup && count && !generator->workload->trace.row_count
               ? count - 1 - (item + step - 1) % count
               : item;
}

/* Returns whether it was there already. */
static bool note_block(struct generator *generator, uint64_t block) {
    size_t slot = block & generator->seen_mask;
    block |= !block;
    while (generator->seen_blocks[slot] && generator->seen_blocks[slot] != block)
        slot = (slot + 1) & generator->seen_mask;
    bool was_there = generator->seen_blocks[slot];
    generator->seen_blocks[slot] = block;
    return was_there;
}

static void order_trace_row(struct generator *generator, struct request_spec *order) {
    const struct trace *trace = &generator->workload->trace;
    const struct trace_row *row = &trace->rows[order->item % trace->row_count];
    order->input_tokens = row->input_tokens;
    order->output_tokens = order->output_tokens ? order->output_tokens : row->output_tokens;
    bool is_unbroken = true;
    for (uint32_t i = 0; i < row->block_count && !order->is_warmup; i++) {
        is_unbroken &= note_block(generator, trace->blocks[row->first_block + i]);
        order->shared_tokens += is_unbroken ? trace->block_tokens : 0;
    }
}

static void order_dataset_row(const struct generator *generator, struct request_spec *order,
                              int32_t turn) {
    const struct workload *workload = generator->workload;
    const struct dataset_turn *source = turn_of(generator, order->item, turn);
    struct turn_details details = dataset_details(&workload->dataset, source);
    order->form = row_of(generator, order->item)->form;
    order->fields = (struct span){dataset_text(&workload->dataset, source).at + source->len,
                                  details.fields_len};
    order->traits = details.traits;
    order->has_system_role =
        generator->joints.after_system &&
        dataset_details(&workload->dataset, turn_of(generator, order->item, 0)).system_len;
    if (workload->openings && !turn) {
        const struct opening *opening =
            &workload->openings[order->item % workload->dataset.row_count];
        order->shared_share = order->is_warmup ? opening->standing_share : opening->earlier_share;
    }
    order->input_tokens = UNKNOWN_LENGTH;
    if (!order->output_tokens && order->form != FORM_BODY)
        order->output_tokens = workload_output_tokens(workload, source);
}

static uint64_t shared_number(const struct generator *generator, uint64_t name) {
    return random_next(&(struct random){random_stream(generator->key, name).state});
}

static void write_blocks(const struct generator *generator, const struct request_spec *order,
                         struct buf *out) {
    const struct trace *trace = &generator->workload->trace;
    const struct prompts *prompts = &generator->workload->prompts;
    const struct trace_row *row = &trace->rows[order->item % trace->row_count];
    /* The template comes before the first block, and counts as part of it. */
    double template_tokens = prompts->calibration.overhead_tokens;
    int32_t left = row->input_tokens;
    for (uint32_t i = 0; left > 0; i++) {
        bool has_id = i < row->block_count;
        int32_t tokens = has_id && left > trace->block_tokens ? trace->block_tokens : left;
        uint64_t number =
            has_id
                ? shared_number(generator, trace->blocks[row->first_block + i] + order->is_warmup)
                : order->number;
        prompts_write_words(prompts, number, tokens - (i ? 0 : template_tokens), out);
        left -= tokens;
    }
}

static void write_prefix(const struct generator *generator, const struct request_spec *order,
                         struct buf *out) {
    int32_t tokens = generator->workload->settings.prefix_tokens;
    if (tokens)
        prompts_write_words(&generator->workload->prompts, shared_number(generator, order->group),
                            tokens, out);
}

/* A row's text, written a part at a time. */
struct row_writer {
    struct span text;
    size_t written, system_len;
    const char *after_system; /* in place of the break after the system prompt, or NULL */
    bool needs_space;
    struct buf *out;
};

static void write_up_to(struct row_writer *writer, size_t end) {
    size_t system_end = writer->system_len;
    if (writer->after_system && writer->written <= system_end && end > system_end) {
        write_up_to(writer, system_end);
        buf_add_text(writer->out, writer->after_system);
        writer->written = system_end + strlen(PARAGRAPH_BREAK);
        writer->needs_space = false;
    }
    if (end <= writer->written)
        return;
    buf_add_text(writer->out, writer->needs_space ? " " : "");
    buf_add(writer->out, (struct span){writer->text.at + writer->written, end - writer->written});
    writer->written = end;
    writer->needs_space = false;
}

static void write_salt(const struct generator *generator, struct row_writer *writer, size_t at,
                       uint64_t number) {
    write_up_to(writer, at);
    prompts_write_salt(&generator->workload->prompts, number, writer->out);
    writer->needs_space = true;
}

/* What a few rows share is new in each point and in each pass through the rows, so that it is cold
 * the first time. The rest of a row is always cold. */
static void write_row(const struct generator *generator, const struct request_spec *order,
                      uint32_t input, int32_t turn, struct buf *out) {
    const struct workload *workload = generator->workload;
    size_t item = order->item + input, rows = workload->dataset.row_count;
    const struct dataset_turn *source = turn_of(generator, item, turn);
    struct row_writer writer = {
        dataset_text(&workload->dataset, source),
        .system_len = dataset_details(&workload->dataset, source).system_len,
        .after_system = order->has_system_role && !turn ? generator->joints.after_system : NULL,
        .out = out};
    if (!turn && source->salt_at != NO_SALT_PLACE) {
        struct opening opening =
            workload->openings ? workload->openings[item % rows] : (struct opening){0};
        write_up_to(&writer, source->salt_at);
        write_prefix(generator, order, out);
        writer.needs_space = workload->settings.prefix_tokens;
        if (workload->settings.salts && opening.shared_end > opening.standing_end)
            write_salt(generator, &writer, opening.standing_end,
                       shared_number(generator, ~(2 * (item / rows) + order->is_warmup)));
        if (workload->settings.salts)
            write_salt(generator, &writer, opening.shared_end, order->number + input);
    }
    write_up_to(&writer, writer.text.len);
}

/* One text of a request. Only that which opens a prompt has its prefix and its salt. */
static void write_text(const struct generator *generator, const struct request_spec *order,
                       uint32_t input, int32_t turn, struct buf *out) {
    const struct workload *workload = generator->workload;
    const struct prompts *prompts = &workload->prompts;
    if (uses_rows(generator)) {
        write_row(generator, order, input, turn, out);
        return;
    }
    double tokens = order->input_tokens - prompts->calibration.overhead_tokens;
    if (!turn) {
        write_prefix(generator, order, out);
        tokens -= workload->settings.prefix_tokens;
    }
    if (!generator->corpus) {
        prompts_write_words(prompts, order->number + input, tokens, out);
        return;
    }
    if (!turn && workload->settings.salts)
        tokens -= prompts_write_salt(prompts, order->number + input, out);
    corpus_write(generator->corpus, order->item + input + (size_t)turn, tokens, out);
}

void generator_write(const struct generator *generator, const struct request_spec *order,
                     struct buf *out) {
    const struct workload *workload = generator->workload;
    const char *word = workload->settings.repeat_word;
    if (order->conversation && workload->settings.turns > 1) {
        buf_add(out,
                (struct span){order->conversation->history.at, order->conversation->prompt_bytes});
        return;
    }
    for (int32_t input = 0; input < workload->settings.inputs; input++) {
        buf_add_text(out, input ? generator->joints.between_inputs : "");
        for (int32_t i = 0; word && i < order->input_tokens; i++) {
            buf_add_text(out, i ? " " : "");
            buf_add_text(out, word);
        }
        if (workload->trace.row_count)
            write_blocks(generator, order, out);
        else if (!word)
            write_text(generator, order, (uint32_t)input, 0, out);
    }
}

/* A data set's conversation also ends where its next turn might not fit. */
static bool goes_on(const struct generator *generator, const struct conversation *conversation,
                    int32_t output_tokens) {
    const struct workload *workload = generator->workload;
    if (!conversation->turn ||
        conversation->turn >= (uses_rows(generator)
                                   ? row_of(generator, conversation->item)->turn_count
                                   : workload->settings.turns))
        return false;
    if (!uses_rows(generator) || !workload->context_tokens)
        return true;
    const struct dataset_turn *next = turn_of(generator, conversation->item, conversation->turn);
    return conversation->tokens + workload_most_tokens(workload, next->len) +
               prompts_shared_tokens(&workload->prompts) +
               (output_tokens ? output_tokens : workload_output_tokens(workload, next)) <=
           workload->context_tokens;
}

static void begin_prompt(struct generator *generator, struct request_spec *order) {
    const struct workload_settings *settings = &generator->workload->settings;
    size_t earlier = (generator->warmup_items + generator->items) / (size_t)settings->inputs;
    order->item = next_item(generator, order->is_warmup);
    order->item *= generator->corpus ? (size_t)settings->turns : 1;
    order->group = (uint32_t)(earlier % (size_t)settings->prefix_groups);
    if (earlier >= (size_t)settings->prefix_groups)
        order->shared_tokens = settings->inputs * (settings->repeat_word ? order->input_tokens
                                                                         : settings->prefix_tokens);
}

static void add_turn(const struct generator *generator, struct request_spec *order) {
    struct conversation *conversation = order->conversation;
    if (conversation->turn)
        buf_add_text(&conversation->history, generator->joints.after_reply);
    else
        conversation->history.len = 0;
    write_text(generator, order, 0, conversation->turn, &conversation->history);
    conversation->prompt_bytes = conversation->history.len;
    conversation->item = order->item;
    buf_add_text(&conversation->history, generator->joints.before_reply);
    if (conversation->turn++)
        order->input_tokens = UNKNOWN_LENGTH;
}

struct request_spec generator_next(struct generator *generator, bool is_warmup,
                                   int32_t input_tokens, int32_t output_tokens,
                                   struct conversation *conversation) {
    struct workload *workload = generator->workload;
    const struct workload_settings *settings = &workload->settings;
    struct request_spec order = {.number = workload->prompts.next_number,
                                 .input_tokens = input_tokens,
                                 .output_tokens = output_tokens,
                                 .is_warmup = is_warmup};
    if (settings->template_on_top && input_tokens)
        order.input_tokens += (int32_t)lround(workload->prompts.calibration.overhead_tokens);
    workload->prompts.next_number += (uint64_t)settings->inputs;
    order.conversation = conversation;
    if (conversation && !goes_on(generator, conversation, output_tokens))
        conversation->turn = 0;
    int32_t turn = conversation ? conversation->turn : 0;
    if (turn) {
        order.item = conversation->item;
        order.shared_tokens = conversation->tokens;
    } else {
        begin_prompt(generator, &order);
    }
    if (workload->trace.row_count)
        order_trace_row(generator, &order);
    else if (uses_rows(generator))
        order_dataset_row(generator, &order, turn);
    if (!order.output_tokens && generator->corpus)
        order.output_tokens = DEFAULT_OUTPUT_TOKENS;
    if (!order.output_tokens || settings->embeds)
        order.output_tokens = UNKNOWN_LENGTH;
    if (settings->turns > 1)
        add_turn(generator, &order);
    return order;
}

void generator_finish(const struct request_spec *order, int32_t total_tokens) {
    struct conversation *conversation = order->conversation;
    if (!conversation)
        return;
    conversation->tokens = total_tokens;
    if (total_tokens < 0)
        conversation->turn = 0;
}

void generator_fini(struct generator *generator) { free(generator->seen_blocks); }
