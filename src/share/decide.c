#include "share/decide.h"

// Each reason to clear the files is tested on its own facts, so that an API outage, which makes
// other facts unknown, cannot delay a revocation.
struct mount_decision mount_decide(const struct mount_facts *facts)
{
    if (facts->disabled)
        return (struct mount_decision){MOUNT_DISABLED, FILES_CLEAR};
    if (facts->share == PRESENCE_MISSING)
        return (struct mount_decision){MOUNT_SHARE_MISSING, FILES_CLEAR};
    if (facts->share == PRESENCE_UNUSABLE)
        return (struct mount_decision){MOUNT_SHARE_INVALID, FILES_CLEAR};
    if (facts->verdict == VERDICT_DENIED)
        return (struct mount_decision){MOUNT_DENIED, FILES_CLEAR};
    if (facts->filled && !facts->refresh)
        return (struct mount_decision){MOUNT_PINNED, FILES_KEEP};
    if (facts->backing == PRESENCE_MISSING)
        return (struct mount_decision){MOUNT_BACKING_MISSING, FILES_CLEAR};
    if (facts->backing == PRESENCE_UNUSABLE)
        return (struct mount_decision){MOUNT_BACKING_UNREADABLE,
                                       facts->retargeted ? FILES_CLEAR : FILES_KEEP};
    if (facts->share == PRESENCE_UNKNOWN || facts->backing == PRESENCE_UNKNOWN ||
        facts->verdict == VERDICT_UNKNOWN)
        return (struct mount_decision){MOUNT_WAITING, FILES_KEEP};
    return (struct mount_decision){MOUNT_CURRENT, FILES_WRITE};
}

const char *mount_state_name(enum mount_state state)
{
    static const char *const names[] = {
        [MOUNT_WAITING] = "Waiting",
        [MOUNT_CURRENT] = "Current",
        [MOUNT_PINNED] = "Pinned",
        [MOUNT_DISABLED] = "Disabled",
        [MOUNT_DENIED] = "Denied",
        [MOUNT_SHARE_MISSING] = "ShareMissing",
        [MOUNT_SHARE_INVALID] = "ShareInvalid",
        [MOUNT_BACKING_MISSING] = "BackingMissing",
        [MOUNT_BACKING_UNREADABLE] = "BackingUnreadable",
        [MOUNT_WRITE_FAILED] = "WriteFailed",
    };
    return names[state];
}
