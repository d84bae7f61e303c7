#include "model/node_selector.h"

#include "base/str.h"

static bool is_among(const char *value, const struct json *values)
{
    JSON_FOREACH (candidate, values)
        if (value && str_eq(json_string(candidate), value))
            return true;
    return false;
}

static bool parse_number(const char *text, long long *ret)
{
    char *end = NULL;
    *ret = str_empty(text) ? 0 : strtoll(text, &end, 10);
    return end && !*end;
}

// `value` is NULL if the node has no such label.
static bool expression_holds(const struct json *expression, const char *value)
{
    const struct json *values = json_member(expression, "values");
    const char *relation = str_or(json_get_string(expression, "operator"), "In");
    if (str_eq(relation, "In") || str_eq(relation, "NotIn"))
        return is_among(value, values) == str_eq(relation, "In");
    if (str_eq(relation, "Exists") || str_eq(relation, "DoesNotExist"))
        return (value != NULL) == str_eq(relation, "Exists");
    long long number, bound;
    if (!parse_number(value, &number) || !parse_number(json_string(json_first(values)), &bound))
        return false;
    return str_eq(relation, "Gt") ? number > bound : number < bound;
}

static bool term_matches(const struct json *term, const char *name, const struct json *labels)
{
    bool has_expression = false;
    JSON_FOREACH (list, term) {
        bool is_about_name = str_eq(list->key, "matchFields");
        JSON_FOREACH (expression, list) {
            const char *key = str_or(json_get_string(expression, "key"), "");
            if (!expression_holds(expression,
                                  is_about_name ? name : json_string(json_member(labels, key))))
                return false;
            has_expression = true;
        }
    }
    return has_expression;
}

bool node_selector_matches(const struct json *terms, const char *node_name,
                           const struct json *node_labels)
{
    JSON_FOREACH (term, terms)
        if (term_matches(term, node_name, node_labels))
            return true;
    return false;
}

bool label_selector_matches(const struct json *selector, const struct json *labels)
{
    JSON_FOREACH (wanted, json_member(selector, "matchLabels"))
        if (!json_equal(wanted, json_member(labels, wanted->key)))
            return false;
    JSON_FOREACH (expression, json_member(selector, "matchExpressions")) {
        const char *key = str_or(json_get_string(expression, "key"), "");
        if (!expression_holds(expression, json_string(json_member(labels, key))))
            return false;
    }
    return true;
}

// An unknown operator is written as it is, and the API server then names the mistake.
static void write_expression(struct buf *out, const struct json *expression)
{
    const char *relation = str_or(json_get_string(expression, "operator"), "In");
    buf_printf(out, "%s%s", str_eq(relation, "DoesNotExist") ? "!" : "",
               str_or(json_get_string(expression, "key"), ""));
    if (str_eq(relation, "Exists") || str_eq(relation, "DoesNotExist"))
        return;
    buf_printf(out, " %s (",
               str_eq(relation, "In")      ? "in"
               : str_eq(relation, "NotIn") ? "notin"
                                           : relation);
    JSON_FOREACH (value, json_member(expression, "values"))
        buf_printf(out, "%s%s", str_or(json_string(value), ""), value->next ? "," : "");
    buf_add_char(out, ')');
}

const char *label_selector_text(struct arena *arena, const struct json *selector)
{
    auto_buf struct buf text = {0};
    JSON_FOREACH (wanted, json_member(selector, "matchLabels"))
        buf_printf(&text, ",%s=%s", wanted->key, str_or(json_string(wanted), ""));
    JSON_FOREACH (expression, json_member(selector, "matchExpressions")) {
        buf_add_char(&text, ',');
        write_expression(&text, expression);
    }
    return arena_strdup(arena, text.length ? text.data + 1 : "");
}
