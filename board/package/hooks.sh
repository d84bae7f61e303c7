#!/bin/sh
# What the .deb and the .rpm do around their files; each script of theirs begins with this text.
# Nothing here changes /var/lib/orlop but for its SELinux labels, and a daemon that fails to start
# does not fail the package.

has() {
    command -v "$1" >/dev/null
}

# False while an image is being built: Orlop's first start makes an id that must differ by node.
may_run_services() {
    [ -d /run/systemd/system ] || return 1
    [ -x /usr/sbin/policy-rc.d ] || return 0
    /usr/sbin/policy-rc.d orlop start || [ $? -ne 101 ]
}

has_policy_module() {
    has semodule && semodule --list-modules 2>/dev/null | grep -qw "^$1"
}

# A store that is older than the module has the label of /var/lib. Only such a one is walked.
label_store() {
    has restorecon && [ -n "$(restorecon -n -v /var/lib/orlop 2>/dev/null)" ] || return 0
    restorecon -R /var/lib/orlop || :
}

# Every policy has the module "base". Orlop's lies idle in one that has no container types yet.
load_policy_module() {
    has_policy_module base || return 0
    if semodule --priority 200 --install /usr/share/selinux/packages/orlop.cil; then
        label_store
    else
        echo "orlop: its SELinux module does not fit this system's policy and was left out" >&2
    fi
}

# container-selinux may bring the system's first policy with it.
container_policy_installed() {
    if has_policy_module orlop; then label_store; else load_policy_module; fi
}

run_service() {
    may_run_services || return 0
    systemctl daemon-reload && systemctl "$1" orlop.service ||
        echo "orlop: the daemon did not start; see journalctl -u orlop" >&2
}

installed() {
    load_policy_module
    has systemctl || return 0
    systemctl preset orlop.service || :
    if systemctl is-enabled --quiet orlop.service; then run_service start; fi
}

# An upgrade or a downgrade. Pods keep their mounts through the restart.
replaced() {
    load_policy_module
    run_service try-restart
}

removing() {
    for unit in orlop-export.timer orlop-export.service orlop.service; do
        if [ -d /run/systemd/system ]; then systemctl stop "$unit" || :; fi
    done
    if has systemctl; then systemctl disable orlop-export.timer orlop.service || :; fi
    if has_policy_module orlop; then semodule --priority 200 --remove orlop 2>/dev/null || :; fi
}
