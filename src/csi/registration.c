#include "csi/registration.h"

#include "base/backoff.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "csi/call.h"
#include "csi/registration.pb.h"

enum { FIRST_RETRY_MS = 1000, LONGEST_RETRY_MS = 60000 };

struct registration {
    struct arena arena;
    char *driver, *endpoint, *directory, *path;
    struct grpc_server *server; // NULL while the socket cannot be made
    uv_timer_t retry;
    unsigned failures;
    bool accepted;
    unsigned losses_when_accepted; // the kubelet drops a driver whose socket goes
    char *refusal;
};

static void get_info(struct csi_call *call)
{
    const struct registration *registration = call->context;
    csi_reply(call, &(pluginregistration_plugin_info_t){
                        .type = "CSIPlugin",
                        .name = registration->driver,
                        .endpoint = registration->endpoint,
                        .supported_versions = (char *[]){"1.0.0"},
                        .supported_versions_count = 1,
                    });
}

static void offer_again(uv_timer_t *timer);

static void note_refusal(struct registration *registration, const char *refusal)
{
    if (!str_eq(refusal, registration->refusal))
        log_warn("driver %s is not registered, and will be offered again: %s", registration->driver,
                 refusal);
    free(registration->refusal);
    registration->refusal = xstrdup(refusal);
    uv_timer_start(&registration->retry, offer_again,
                   backoff_next_ms(&registration->failures, FIRST_RETRY_MS, LONGEST_RETRY_MS), 0);
}

static void notify_status(struct csi_call *call)
{
    struct registration *registration = call->context;
    const pluginregistration_registration_status_t *status = call->request;
    registration->accepted = status->plugin_registered && *status->plugin_registered;
    if (registration->accepted) {
        registration->losses_when_accepted = grpc_server_socket_losses(registration->server);
        log_info("the kubelet has registered driver %s", registration->driver);
        uv_timer_stop(&registration->retry);
        registration->failures = 0;
        free(registration->refusal);
        registration->refusal = NULL;
    } else {
        note_refusal(registration, str_or(status->error, "the kubelet gave no reason"));
    }
    csi_reply(call, NULL);
}

static const struct csi_method methods[] = {
    {"/pluginregistration.Registration/GetInfo", get_info, &pluginregistration_info_request_t_msg,
     &pluginregistration_plugin_info_t_msg, sizeof(pluginregistration_info_request_t)},
    {"/pluginregistration.Registration/NotifyRegistrationStatus", notify_status,
     &pluginregistration_registration_status_t_msg,
     &pluginregistration_registration_status_response_t_msg,
     sizeof(pluginregistration_registration_status_t)},
    {0},
};

static void on_call(void *context, struct grpc_call *call, const char *method, const void *request,
                    size_t size)
{
    csi_dispatch(csi_method_find(methods, method), NULL, context, call, request, size);
}

static int offer(struct registration *registration, struct err *err)
{
    if (dir_make_all(registration->directory, 0750, err) < 0)
        return err_code(err);
    return grpc_server_start(registration->retry.loop, registration->path, on_call, registration,
                             &registration->server, err);
}

// Only a new socket is sure to make the kubelet try again.
static void offer_again(uv_timer_t *timer)
{
    struct registration *registration = timer->data;
    struct err err = {0};
    grpc_server_stop(registration->server);
    registration->server = NULL;
    if (offer(registration, &err) < 0)
        note_refusal(registration, err.msg);
}

int registration_start(uv_loop_t *loop, const char *kubelet_dir, const char *driver,
                       const char *endpoint, struct registration **ret, struct err *err)
{
    struct registration *registration = xzalloc(sizeof *registration);
    struct arena *arena = &registration->arena;
    registration->driver = arena_strdup(arena, driver);
    registration->endpoint = arena_strdup(arena, endpoint);
    registration->directory = arena_printf(arena, "%s/plugins_registry", kubelet_dir);
    registration->path = arena_printf(arena, "%s/%s-reg.sock", registration->directory, driver);
    uv_timer_init(loop, &registration->retry);
    registration->retry.data = registration;
    if (offer(registration, err) < 0) {
        registration_stop(registration);
        return err_code(err);
    }
    *ret = registration;
    return 0;
}

bool registration_accepted(const struct registration *registration, const char **ret_refusal)
{
    *ret_refusal = registration->refusal;
    return registration->accepted &&
           grpc_server_socket_losses(registration->server) == registration->losses_when_accepted;
}

static void on_closed(uv_handle_t *handle)
{
    struct registration *registration = handle->data;
    free(registration->refusal);
    arena_free(&registration->arena);
    free(registration);
}

void registration_stop(struct registration *registration)
{
    if (!registration)
        return;
    grpc_server_stop(registration->server);
    uv_close((uv_handle_t *)&registration->retry, on_closed);
}
