#include "workload/feed.h"

#include <math.h>

#include "base/clock.h"
#include "base/memory.h"

void feed_init(struct feed *feed, struct workload *workload, struct range input,
               struct joints joints, uint64_t key) {
    *feed = (struct feed){.workload = workload, .joints = joints, .key = key, .shards = 1};
    users_init(&feed->users);
    for (size_t i = 0; i < workload->corpus_count; i++)
        if (!memcmp(&workload->corpora[i].input, &input, sizeof input))
            feed->corpus = &workload->corpora[i].corpus;
    if (!workload->trace.block_count)
        return;
    /* Made at its full size, since growing would stall the load. Unused pages cost nothing. */
    size_t room = 2;
    while (room < workload->trace.block_count + workload->trace.block_count / 4)
        room *= 2;
    feed->seen_blocks = alloc_zeroed(room, sizeof *feed->seen_blocks);
    feed->seen_mask = room - 1;
}

size_t feed_item_count(const struct feed *feed) {
    const struct workload *workload = feed->workload;
    return feed->corpus ? feed->corpus->start_count
                        : workload->dataset.row_count + workload->trace.row_count;
}

static bool uses_rows(const struct feed *feed) {
    return feed->workload->dataset.row_count && !feed->corpus;
}

static const struct dataset_row *row_of(const struct feed *feed, size_t item) {
    const struct dataset *dataset = &feed->workload->dataset;
    return &dataset->rows[item % dataset->row_count];
}

static const struct dataset_turn *turn_of(const struct feed *feed, size_t item, int32_t turn) {
    return &feed->workload->dataset.turns[row_of(feed, item)->first_turn + (uint32_t)turn];
}

/* The warm-up takes a data set's last rows, so that the measured ones are always its first. */
static size_t next_item(struct feed *feed, bool is_warmup) {
    size_t count = feed_item_count(feed), step = (size_t)feed->workload->settings.inputs;
    size_t *taken = is_warmup ? &feed->warmup_items : &feed->items,
           item = *taken * feed->shards + feed->shard * step;
    *taken += step;
    if (feed->warms_up_in_order)
        return is_warmup ? item : feed->warmup_items + item;
    return is_warmup && count && !feed->workload->trace.row_count
               ? count - 1 - (item + step - 1) % count
               : item;
}

/* Returns whether it was there already. */
static bool note_block(struct feed *feed, uint64_t block) {
    size_t slot = block & feed->seen_mask;
    block |= !block;
    while (feed->seen_blocks[slot] && feed->seen_blocks[slot] != block)
        slot = (slot + 1) & feed->seen_mask;
    bool was_there = feed->seen_blocks[slot];
    feed->seen_blocks[slot] = block;
    return was_there;
}

static void order_trace_row(struct feed *feed, struct order *order) {
    const struct trace *trace = &feed->workload->trace;
    const struct trace_row *row = &trace->rows[order->item % trace->row_count];
    order->input_tokens = row->input_tokens;
    order->output_tokens = order->output_tokens ? order->output_tokens : row->output_tokens;
    bool is_unbroken = true;
    for (uint32_t i = 0; i < row->block_count && !order->is_warmup; i++) {
        is_unbroken &= note_block(feed, trace->blocks[row->first_block + i]);
        order->shared_tokens += is_unbroken ? trace->block_tokens : 0;
    }
}

static void order_dataset_row(const struct feed *feed, struct order *order, int32_t turn) {
    const struct workload *workload = feed->workload;
    const struct dataset_turn *source = turn_of(feed, order->item, turn);
    struct turn_details details = dataset_details(&workload->dataset, source);
    order->form = row_of(feed, order->item)->form;
    order->fields = (struct span){dataset_text(&workload->dataset, source).at + source->len,
                                  details.fields_len};
    order->traits = details.traits;
    order->has_system_role =
        feed->joints.after_system &&
        dataset_details(&workload->dataset, turn_of(feed, order->item, 0)).system_len;
    if (workload->openings && !turn) {
        const struct opening *opening =
            &workload->openings[order->item % workload->dataset.row_count];
        order->shared_share = order->is_warmup ? opening->standing_share : opening->earlier_share;
    }
    order->input_tokens = UNKNOWN_LENGTH;
    if (!order->output_tokens && order->form != FORM_BODY)
        order->output_tokens = workload_output_tokens(workload, source);
}

static uint64_t shared_number(const struct feed *feed, uint64_t name) {
    return random_next(&(struct random){random_stream(feed->key, name).state});
}

static void write_blocks(const struct feed *feed, const struct order *order, struct buf *out) {
    const struct trace *trace = &feed->workload->trace;
    const struct prompts *prompts = &feed->workload->prompts;
    const struct trace_row *row = &trace->rows[order->item % trace->row_count];
    /* The template comes before the first block, and counts as part of it. */
    double template_tokens = prompts->calibration.overhead_tokens;
    int32_t left = row->input_tokens;
    for (uint32_t i = 0; left > 0; i++) {
        bool has_id = i < row->block_count;
        int32_t tokens = has_id && left > trace->block_tokens ? trace->block_tokens : left;
        uint64_t number =
            has_id ? shared_number(feed, trace->blocks[row->first_block + i] + order->is_warmup)
                   : order->number;
        prompts_write_words(prompts, number, tokens - (i ? 0 : template_tokens), out);
        left -= tokens;
    }
}

static void write_prefix(const struct feed *feed, const struct order *order, struct buf *out) {
    int32_t tokens = feed->workload->settings.prefix_tokens;
    if (tokens)
        prompts_write_words(&feed->workload->prompts, shared_number(feed, order->group), tokens,
                            out);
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

static void write_salt(const struct feed *feed, struct row_writer *writer, size_t at,
                       uint64_t number) {
    write_up_to(writer, at);
    prompts_write_salt(&feed->workload->prompts, number, writer->out);
    writer->needs_space = true;
}

/* What a few rows share is new in each point and in each pass through the rows, so that it is cold
 * the first time. The rest of a row is always cold. */
static void write_row(const struct feed *feed, const struct order *order, uint32_t input,
                      int32_t turn, struct buf *out) {
    const struct workload *workload = feed->workload;
    size_t item = order->item + input, rows = workload->dataset.row_count;
    const struct dataset_turn *source = turn_of(feed, item, turn);
    struct row_writer writer = {
        dataset_text(&workload->dataset, source),
        .system_len = dataset_details(&workload->dataset, source).system_len,
        .after_system = order->has_system_role && !turn ? feed->joints.after_system : NULL,
        .out = out};
    if (!turn && source->salt_at != NO_SALT_PLACE) {
        struct opening opening =
            workload->openings ? workload->openings[item % rows] : (struct opening){0};
        write_up_to(&writer, source->salt_at);
        write_prefix(feed, order, out);
        writer.needs_space = workload->settings.prefix_tokens;
        if (workload->settings.salts && opening.shared_end > opening.standing_end)
            write_salt(feed, &writer, opening.standing_end,
                       shared_number(feed, ~(2 * (item / rows) + order->is_warmup)));
        if (workload->settings.salts)
            write_salt(feed, &writer, opening.shared_end, order->number + input);
    }
    write_up_to(&writer, writer.text.len);
}

/* One text of a request. Only that which opens a prompt has its prefix and its salt. */
static void write_text(const struct feed *feed, const struct order *order, uint32_t input,
                       int32_t turn, struct buf *out) {
    const struct workload *workload = feed->workload;
    const struct prompts *prompts = &workload->prompts;
    if (uses_rows(feed)) {
        write_row(feed, order, input, turn, out);
        return;
    }
    double tokens = order->input_tokens - prompts->calibration.overhead_tokens;
    if (!turn) {
        write_prefix(feed, order, out);
        tokens -= workload->settings.prefix_tokens;
    }
    if (!feed->corpus) {
        prompts_write_words(prompts, order->number + input, tokens, out);
        return;
    }
    if (!turn && workload->settings.salts)
        tokens -= prompts_write_salt(prompts, order->number + input, out);
    corpus_write(feed->corpus, order->item + input + (size_t)turn, tokens, out);
}

void feed_write(const struct feed *feed, const struct order *order, struct buf *out) {
    const struct workload *workload = feed->workload;
    const char *word = workload->settings.repeat_word;
    if (order->user && workload->settings.turns > 1) {
        buf_add(out, (struct span){order->user->history.at, order->user->prompt_bytes});
        return;
    }
    for (int32_t input = 0; input < workload->settings.inputs; input++) {
        buf_add_text(out, input ? feed->joints.between_inputs : "");
        for (int32_t i = 0; word && i < order->input_tokens; i++) {
            buf_add_text(out, i ? " " : "");
            buf_add_text(out, word);
        }
        if (workload->trace.row_count)
            write_blocks(feed, order, out);
        else if (!word)
            write_text(feed, order, (uint32_t)input, 0, out);
    }
}

/* A data set's conversation also ends where its next turn might not fit. */
static bool goes_on(const struct feed *feed, const struct user *user, int32_t output_tokens) {
    const struct workload *workload = feed->workload;
    if (!user->turn || user->turn >= (uses_rows(feed) ? row_of(feed, user->item)->turn_count
                                                      : workload->settings.turns))
        return false;
    if (!uses_rows(feed) || !workload->context_tokens)
        return true;
    const struct dataset_turn *next = turn_of(feed, user->item, user->turn);
    return user->tokens + workload_most_tokens(workload, next->len) +
               prompts_shared_tokens(&workload->prompts) +
               (output_tokens ? output_tokens : workload_output_tokens(workload, next)) <=
           workload->context_tokens;
}

static void begin_prompt(struct feed *feed, struct order *order) {
    const struct workload_settings *settings = &feed->workload->settings;
    size_t earlier = (feed->warmup_items + feed->items) / (size_t)settings->inputs;
    order->item = next_item(feed, order->is_warmup);
    order->item *= feed->corpus ? (size_t)settings->turns : 1;
    order->group = (uint32_t)(earlier % (size_t)settings->prefix_groups);
    if (earlier >= (size_t)settings->prefix_groups)
        order->shared_tokens = settings->inputs * (settings->repeat_word ? order->input_tokens
                                                                         : settings->prefix_tokens);
}

static void add_turn(const struct feed *feed, struct order *order) {
    struct user *user = order->user;
    if (user->turn)
        buf_add_text(&user->history, feed->joints.after_reply);
    else
        user->history.len = 0;
    write_text(feed, order, 0, user->turn, &user->history);
    user->prompt_bytes = user->history.len;
    user->item = order->item;
    buf_add_text(&user->history, feed->joints.before_reply);
    if (user->turn++)
        order->input_tokens = UNKNOWN_LENGTH;
}

struct order feed_next(struct feed *feed, bool is_warmup, int32_t input_tokens,
                       int32_t output_tokens, int64_t now_ns) {
    struct workload *workload = feed->workload;
    const struct workload_settings *settings = &workload->settings;
    struct order order = {.number = workload->prompts.next_number,
                          .input_tokens = input_tokens,
                          .output_tokens = output_tokens,
                          .is_warmup = is_warmup};
    if (settings->template_on_top && input_tokens)
        order.input_tokens += (int32_t)lround(workload->prompts.calibration.overhead_tokens);
    workload->prompts.next_number += (uint64_t)settings->inputs;
    struct user *user = order.user =
        settings->turns > 1 || settings->think_ns ? users_take(&feed->users, now_ns) : NULL;
    if (user && !goes_on(feed, user, output_tokens))
        user->turn = 0;
    int32_t turn = user ? user->turn : 0;
    if (turn) {
        order.item = user->item;
        order.shared_tokens = user->tokens;
    } else {
        begin_prompt(feed, &order);
    }
    if (workload->trace.row_count)
        order_trace_row(feed, &order);
    else if (uses_rows(feed))
        order_dataset_row(feed, &order, turn);
    if (!order.output_tokens && feed->corpus)
        order.output_tokens = DEFAULT_OUTPUT_TOKENS;
    if (!order.output_tokens || settings->embeds)
        order.output_tokens = UNKNOWN_LENGTH;
    if (settings->turns > 1)
        add_turn(feed, &order);
    return order;
}

void feed_finish(struct feed *feed, const struct order *order, int32_t total_tokens,
                 int64_t at_ns) {
    struct user *user = order->user;
    if (!user)
        return;
    user->tokens = total_tokens;
    if (total_tokens < 0)
        user->turn = 0;
    users_return(&feed->users, user, at_ns + feed->workload->settings.think_ns);
}

void feed_fini(struct feed *feed) {
    free(feed->seen_blocks);
    users_fini(&feed->users);
}
