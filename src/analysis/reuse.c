#include "analysis/reuse.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

/* A chat template's closing tokens differ from one turn to the next. */
enum { TEMPLATE_TOKENS = 32, USUAL_BLOCK = 64 };
/* What the workload says it shares is not always exact. */
static const double sharing_tolerance = 0.01;

struct prompt {
    int64_t at_ns[MOMENTS];
    int64_t id, session;
    int64_t source; /* the id, and then the index, of the prompt that has its shared tokens */
    int32_t shared_tokens, input_tokens, output_tokens, cached_tokens;
    uint16_t replica;
    bool was_prefilled, is_counted, is_measured;
};

struct prefix_tree {
    struct prompt *prompts; /* by id */
    uint32_t count;
    uint32_t *orders[MOMENTS];
    int32_t block_tokens;
    uint16_t last_replica;
};

static struct prompt prompt_of(const struct request_record *request, enum cache_counts counts) {
    int64_t first_ns = record_first_output_ns(request);
    int32_t input =
        request->input_tokens >= 0 ? request->input_tokens : request->asked_input_tokens;
    return (struct prompt){
        .at_ns = {request->sent_ns, first_ns, first_ns + (request->last_ns - first_ns) / 2,
                  request->done_ns},
        .id = request->id,
        .session = request->session,
        .source = request->reuses,
        .shared_tokens =
            (int32_t)clamp_i64(request->shared_tokens, 0, input > 0 ? input : INT32_MAX),
        .input_tokens = (int32_t)clamp_i64(input, 0, INT32_MAX / 2),
        .output_tokens = (int32_t)clamp_i64(request->output_tokens, 0, INT32_MAX / 2),
        .cached_tokens = (int32_t)clamp_i64(request->cached_tokens, 0, INT32_MAX / 2),
        .replica = request->replica,
        .was_prefilled = first_ns != 0,
        .is_counted =
            request->outcome == OUTCOME_OK && !isnan(sharing_cached_tokens(request, counts)),
        .is_measured = request->stage == STAGE_MEASURE};
}

static int compare(int64_t one, int64_t other) { return (one > other) - (one < other); }

static int by_id(const void *one, const void *other) {
    return compare(((const struct prompt *)one)->id, ((const struct prompt *)other)->id);
}

struct timed {
    int64_t at_ns;
    uint32_t prompt;
};

static int by_time(const void *first, const void *second) {
    const struct timed *one = first, *other = second;
    return one->at_ns != other->at_ns ? compare(one->at_ns, other->at_ns)
                                      : compare(one->prompt, other->prompt);
}

static struct timed timed(const struct prefix_tree *tree, uint32_t prompt, enum moment moment) {
    return (struct timed){tree->prompts[prompt].at_ns[moment], prompt};
}

static uint32_t *order_at(const struct prefix_tree *tree, enum moment moment) {
    struct timed *times = alloc_zeroed(tree->count + 1, sizeof *times);
    uint32_t *order = alloc_zeroed(tree->count + 1, sizeof *order);
    for (uint32_t i = 0; i < tree->count; i++)
        times[i] = timed(tree, i, moment);
    qsort(times, tree->count, sizeof *times, by_time);
    for (uint32_t i = 0; i < tree->count; i++)
        order[i] = times[i].prompt;
    free(times);
    return order;
}

/* Whether hits fall short of earlier prompts as blocks of this size would make them. A common
 * divisor of the counts may instead be the length of every turn, or an opening that all share. */
static bool rounds_down_to(const struct prefix_tree *tree, int32_t block) {
    enum { FEWEST_ROUNDED = 3 };
    int32_t opening = 0, rounded = 0;
    for (const struct prompt *own = tree->prompts; own < tree->prompts + tree->count; own++)
        if (tree->prompts[own->source].session != own->session && own->shared_tokens > opening)
            opening = own->shared_tokens;
    for (const struct prompt *own = tree->prompts; own < tree->prompts + tree->count; own++) {
        int64_t lost = min_i64(own->shared_tokens, tree->prompts[own->source].input_tokens) -
                       own->cached_tokens;
        rounded +=
            own->cached_tokens > min_i64(opening, block) && lost > TEMPLATE_TOKENS && lost < block;
    }
    return rounded >= FEWEST_ROUNDED;
}

/* Servers count cached tokens in whole blocks. */
static int32_t block_tokens_of(const struct prefix_tree *tree) {
    enum { FEWEST_BLOCKS = 4 };
    int32_t divisor = 0, most = 0;
    for (uint32_t i = 0; i < tree->count; i++) {
        int32_t other = tree->prompts[i].cached_tokens;
        most = other > most ? other : most;
        while (other) {
            int32_t rest = divisor % other;
            divisor = other;
            other = rest;
        }
    }
    bool is_block = divisor > USUAL_BLOCK ? rounds_down_to(tree, divisor)
                                          : divisor && most / divisor >= FEWEST_BLOCKS;
    return is_block ? divisor : USUAL_BLOCK;
}

struct prefix_tree *prefix_tree_new(const struct point_recording *point, enum cache_counts counts) {
    struct prefix_tree *tree = alloc_zeroed(1, sizeof *tree);
    tree->prompts = alloc_zeroed(point->requests.count + 1, sizeof *tree->prompts);
    FOR_EACH_REQUEST (request, point) {
        tree->prompts[tree->count++] = prompt_of(request, counts);
        tree->last_replica = (uint16_t)max_i64(tree->last_replica, request->replica);
    }
    qsort(tree->prompts, tree->count, sizeof *tree->prompts, by_id);
    for (uint32_t i = 0; i < tree->count; i++) {
        struct prompt *prompt = &tree->prompts[i];
        /* Only among the earlier ones, so that no recording can hold a cycle. */
        const struct prompt *source = bsearch(&(struct prompt){.id = prompt->source}, tree->prompts,
                                              i, sizeof *prompt, by_id);
        if (!source || !prompt->source)
            prompt->shared_tokens = 0;
        prompt->source = source ? source - tree->prompts : 0;
    }
    for (enum moment moment = 0; moment < MOMENTS; moment++)
        tree->orders[moment] = order_at(tree, moment);
    tree->block_tokens = block_tokens_of(tree);
    return tree;
}

void prefix_tree_free(struct prefix_tree *tree) {
    for (enum moment moment = 0; moment < MOMENTS; moment++)
        free(tree->orders[moment]);
    free(tree->prompts);
    free(tree);
}

/* An endless cache of one replica. Each token belongs to the stretch that used it last, which holds
 * the end of one request's tokens, from `from` on. A newer stretch takes over the beginning of
 * older ones, so a request meets few stretches, however many turns its session has had.
 *
 * With N prompts, the first N stretches hold the tokens that are not in the cache. Then come each
 * request's reply and prompt, from the oldest request to the newest. */
struct stretch {
    int32_t from;
    uint32_t before; /* a stretch of a request that has the same tokens before `from` */
};

struct stack {
    const struct prefix_tree *tree;
    const uint32_t *by_age;
    uint32_t *ranks; /* each prompt's place in `by_age` */
    struct stretch *stretches;
    int64_t *sums; /* a Fenwick tree of the cached stretches' tokens, from the newest */
};

static uint32_t stretch_of(const struct stack *stack, uint32_t prompt, bool is_reply) {
    return stack->tree->count + 2 * stack->ranks[prompt] + !is_reply;
}

static bool is_cached(const struct stack *stack, uint32_t stretch) {
    return stretch >= stack->tree->count;
}

static bool is_reply(const struct stack *stack, uint32_t stretch) {
    return (stretch - stack->tree->count) % 2 == 0;
}

static const struct prompt *user_of(const struct stack *stack, uint32_t stretch) {
    return &stack->tree->prompts[stack->by_age[(stretch - stack->tree->count) / 2]];
}

static void add_tokens(struct stack *stack, uint32_t stretch, int64_t tokens) {
    uint32_t count = stack->tree->count;
    for (uint32_t i = 3 * count - stretch; i <= 2 * count; i += i & -i)
        stack->sums[i] += tokens;
}

/* In this stretch and all newer ones. */
static int64_t tokens_since(const struct stack *stack, uint32_t stretch) {
    int64_t tokens = 0;
    for (uint32_t i = 3 * stack->tree->count - stretch; i; i -= i & -i)
        tokens += stack->sums[i];
    return tokens;
}

/* The capacity that keeps this stretch up to `end`, if its last tokens are evicted first. */
static float depth(const struct stack *stack, uint32_t stretch, int32_t end) {
    return (float)(tokens_since(stack, stretch + 1) + end - stack->stretches[stretch].from);
}

/* Which stretch holds the last of the first `end` tokens of this stretch's request. */
static uint32_t holder(const struct stack *stack, uint32_t stretch, int32_t end) {
    struct stretch *all = stack->stretches;
    while (all[stretch].from >= end) {
        struct stretch *own = &all[stretch];
        if (all[own->before].from >= own->from)
            own->before = all[own->before].before;
        stretch = own->before;
    }
    return stretch;
}

static void store(struct stack *stack, uint32_t prompt, bool with_reply) {
    const struct prompt *own = &stack->tree->prompts[prompt];
    uint32_t taker = stretch_of(stack, prompt, with_reply), stretch = prompt;
    int32_t all = own->input_tokens + (with_reply ? own->output_tokens : 0);
    /* A block that is partly filled is not kept, which matters if blocks are large. */
    if (stack->tree->block_tokens > USUAL_BLOCK)
        all -= all % stack->tree->block_tokens;
    int32_t end = all;
    /* What a newer stretch holds is pinned by a request that ends later. */
    while (end && (stretch = holder(stack, stretch, end)) < taker) {
        struct stretch old = stack->stretches[stretch];
        if (is_cached(stack, stretch))
            add_tokens(stack, stretch, old.from - end);
        stack->stretches[stretch] = (struct stretch){end, taker};
        end = old.from;
        stretch = old.before;
    }
    stack->stretches[taker] = (struct stretch){end, stretch};
    add_tokens(stack, taker, all - end);
}

/* A hit that ends inside a stretch shows where the cache ends. Otherwise the server may have
 * evicted the stretch's request whole. */
static float most_capacity(const struct stack *stack, uint32_t missed, int32_t cached_tokens) {
    int32_t rounding = stack->tree->block_tokens + TEMPLATE_TOKENS;
    return cached_tokens - stack->stretches[missed].from > rounding
               ? depth(stack, missed, cached_tokens + rounding)
               : (float)tokens_since(stack, missed - 1);
}

/* False if there was too little to find. A reply that is not found is no miss, since many servers
 * and chat templates do not keep replies as they were made. */
static bool look_up(const struct stack *stack, const struct prompt *own, struct reuse *reuse) {
    int64_t sent_ns = own->at_ns[AT_SENDING];
    int32_t cached = own->cached_tokens, due = 0, slack = 0;
    uint32_t stretch = (uint32_t)own->source, missed = 0;
    *reuse = (struct reuse){.most_capacity = INFINITY,
                            .cached_tokens = cached,
                            .replica = own->replica,
                            .is_measured = own->is_measured,
                            .follows_up = stack->tree->prompts[stretch].session == own->session};
    for (int32_t end = own->shared_tokens; end;
         end = stack->stretches[stretch].from, stretch = stack->stretches[stretch].before) {
        stretch = holder(stack, stretch, end);
        if (!is_cached(stack, stretch))
            continue;
        const struct prompt *user = user_of(stack, stretch);
        if (reuse->least_capacity == 0 && cached > stack->stretches[stretch].from)
            reuse->least_capacity = depth(stack, stretch, cached < end ? cached : end);
        if (user->at_ns[AT_FIRST_TOKEN] > sent_ns)
            continue;
        reuse->reusable_tokens = reuse->reusable_tokens ? reuse->reusable_tokens : end;
        if (is_reply(stack, stretch))
            continue;
        if (!due) {
            due = end;
            slack =
                stack->tree->block_tokens + TEMPLATE_TOKENS + (int32_t)(sharing_tolerance * due);
            reuse->distance = depth(stack, stretch, end);
            reuse->since_sending_s = (float)ns_to_s(sent_ns - user->at_ns[AT_SENDING]);
            reuse->since_end_s = (float)ns_to_s(max_i64(sent_ns - user->at_ns[AT_END], 0));
        }
        missed = end - cached > slack ? stretch : missed;
    }
    if (missed) {
        reuse->missed_tokens = reuse->reusable_tokens - cached;
        reuse->most_capacity = most_capacity(stack, missed, cached);
    }
    return due > slack;
}

/* Stores the prompts or replies that come before `now`, from the `next` in their order. */
static void store_until(struct stack *stack, uint16_t replica, enum moment moment, bool are_replies,
                        struct timed now, uint32_t *next) {
    const struct prefix_tree *tree = stack->tree;
    for (; moment != AT_NO_TIME && *next < tree->count; ++*next) {
        struct timed then = timed(tree, tree->orders[moment][*next], moment);
        if (by_time(&then, &now) >= 0)
            return;
        const struct prompt *prompt = &tree->prompts[then.prompt];
        if (prompt->replica == replica && prompt->was_prefilled)
            store(stack, then.prompt, are_replies);
    }
}

static void replay(struct stack *stack, uint16_t replica, struct cache_policy policy,
                   struct reuses *reuses) {
    const struct prefix_tree *tree = stack->tree;
    memset(stack->sums, 0, (2 * (size_t)tree->count + 1) * sizeof *stack->sums);
    for (uint32_t i = 0; i < tree->count; i++)
        stack->stretches[i] =
            (struct stretch){tree->prompts[i].shared_tokens, (uint32_t)tree->prompts[i].source};
    for (uint32_t i = 0, next_prompt = 0, next_reply = 0; i < tree->count; i++) {
        struct timed now = timed(tree, tree->orders[policy.looks_up][i], policy.looks_up);
        const struct prompt *prompt = &tree->prompts[now.prompt];
        if (prompt->replica != replica || !prompt->is_counted)
            continue;
        store_until(stack, replica, policy.stores_prompt, false, now, &next_prompt);
        store_until(stack, replica, policy.stores_reply, true, now, &next_reply);
        reuses->count += look_up(stack, prompt, &reuses->items[reuses->count]);
    }
}

struct reuses prefix_tree_reuses(const struct prefix_tree *tree, struct cache_policy policy) {
    size_t count = tree->count;
    struct reuses reuses = {.items = alloc_zeroed(count + 1, sizeof *reuses.items)};
    struct stack stack = {tree, tree->orders[policy.ages_from],
                          alloc_zeroed(count + 1, sizeof *stack.ranks),
                          alloc_zeroed(3 * count + 1, sizeof *stack.stretches),
                          alloc_zeroed(2 * count + 1, sizeof *stack.sums)};
    for (uint32_t rank = 0; rank < count; rank++)
        stack.ranks[stack.by_age[rank]] = rank;
    for (int replica = tree->last_replica > 0; replica <= tree->last_replica; replica++)
        replay(&stack, (uint16_t)replica, policy, &reuses);
    free(stack.ranks);
    free(stack.stretches);
    free(stack.sums);
    return reuses;
}
