// Asks the API server whether a service account may use a share.
#pragma once

#include "kube/client/client.h"
#include "share/use.h"

enum verdict { VERDICT_UNKNOWN, VERDICT_ALLOWED, VERDICT_DENIED };

struct review_answer {
    enum verdict verdict;
    bool refused;       // unknown, because Orlop itself may not create reviews
    const char *reason; // a sentence; for a denial, with the remedy
};

// Embed one, and keep it and the user's strings alive until `done` or review_cancel.
struct review {
    struct kube_client *client;
    struct share_user user;
    // Asks with all of the account's groups, as Kubernetes would. Mounts never do: upstream does
    // not.
    bool all_groups;
    void (*done)(struct review *review, const struct review_answer *answer);

    struct kube_call *call; // NULL unless it is running
    bool server_ready;
};

void review_start(struct review *review);
// Does nothing to one that is not running.
void review_cancel(struct review *review);
