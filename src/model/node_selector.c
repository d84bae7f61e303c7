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
