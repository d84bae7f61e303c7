#include "kube/client/pager.h"

#include "base/str.h"

enum { MOST_ITEMS = 100, SHRINK_FACTOR = 10, HTTP_GONE = 410 };

bool kube_pager_next(struct kube_pager *pager, struct arena *arena, struct kube_request *request,
                     struct kube_trim *trim)
{
    if (!pager->limit)
        pager->limit = MOST_ITEMS;
    *request =
        (struct kube_request){.method = "GET",
                              .path = arena_printf(arena, "%s%climit=%u&continue=%s", pager->path,
                                                   strchr(pager->path, '?') ? '&' : '?',
                                                   pager->limit, kube_escape(arena, pager->token))};
    *trim = (struct kube_trim){
        .fields = pager->fields, .is_list = true, .can_be_shorter = pager->limit > 1};
    return !pager->ended;
}

bool kube_pager_take(struct kube_pager *pager, int status, const struct json *body)
{
    if (status == KUBE_PAGE_TOO_LARGE && pager->limit > 1) {
        pager->limit = (pager->limit + SHRINK_FACTOR - 1) / SHRINK_FACTOR;
        return true;
    }
    const char *token = json_get_string(body, "metadata.continue");
    // With a token that has expired, the server offers one that goes on from the present state.
    bool is_renewed = status == HTTP_GONE && !str_empty(token) && !str_eq(token, pager->token);
    if (!is_renewed && (status / 100 != 2 || !json_member(body, "items")))
        return false;
    free(pager->token);
    pager->token = xstrdup(token);
    pager->ended = str_empty(token);
    pager->limit = 2 * pager->limit < MOST_ITEMS ? 2 * pager->limit : MOST_ITEMS;
    return true;
}

void kube_pager_free(struct kube_pager *pager)
{
    free(pager->token);
}
