#include "control/workers/order.h"

#include "control/home/registry.h"

#define ORDER_FORMAT "{s:b, s:I, s:I, s:I, s:I, s:I, s:s, s:I, s:s, s:b, s:b, s:b}"

bool order_is_empty(const struct order *order) {
    return !order->moves && order->from_time == 0 && !order->skips_one && !order->rolls_over &&
           source_position_compare(order->from_source, (struct source_position){}) == 0;
}

bool order_awaits_trail(const struct order *order) {
    const struct trail_position *place = &order->place.trail;
    return order->moves && place->identity == 0 && (place->file > 0 || place->offset > 0);
}

bool order_read(struct home *home, const char *group, struct order *order, struct error *error) {
    *order = (struct order){};
    AUTO_FREE char *setting = memory_printf("%s.order", group);
    AUTO_FREE char *text = NULL;
    if (!registry_setting(home, setting, &text, error))
        return false;
    if (text == NULL)
        return true;
    json_auto_t *stored = json_loads(text, 0, NULL);
    int moves, after, skips, rolls;
    json_int_t identity, epoch, file, offset, index, from_time;
    const char *source, *from_source;
    if (json_unpack(stored, ORDER_FORMAT, "moves", &moves, "identity", &identity, "epoch", &epoch,
                    "file", &file, "offset", &offset, "index", &index, "source", &source,
                    "from_time", &from_time, "from_source", &from_source, "after_source", &after,
                    "skips_one", &skips, "rolls_over", &rolls) != 0)
        return error_set(error, ERROR_DAMAGED, "the registry's position for %s is damaged", group);
    *order = (struct order){
        .moves = moves,
        .place.trail = {(uint64_t)identity, (uint32_t)epoch, (uint32_t)file, (uint32_t)offset,
                        (uint32_t)index},
        .from_time = from_time,
        .after_source = after,
        .skips_one = skips,
        .rolls_over = rolls,
    };
    source_position_parse(source, &order->place.source);
    source_position_parse(from_source, &order->from_source);
    return true;
}

bool order_write(struct home *home, const char *group, const struct order *order,
                 struct error *error) {
    AUTO_FREE char *setting = memory_printf("%s.order", group);
    if (order_is_empty(order))
        return registry_set(home, setting, NULL, error);
    const struct trail_position *trail = &order->place.trail;
    json_auto_t *stored = json_pack(
        ORDER_FORMAT, "moves", order->moves, "identity", (json_int_t)trail->identity, "epoch",
        (json_int_t)trail->epoch, "file", (json_int_t)trail->file, "offset",
        (json_int_t)trail->offset, "index", (json_int_t)trail->index, "source",
        source_position_format(order->place.source).text, "from_time", (json_int_t)order->from_time,
        "from_source", source_position_format(order->from_source).text, "after_source",
        order->after_source, "skips_one", order->skips_one, "rolls_over", order->rolls_over);
    AUTO_FREE char *text = json_dumps(stored, JSON_COMPACT);
    return registry_set(home, setting, text, error);
}
