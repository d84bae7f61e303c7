#!/bin/sh
# Fails the boot, so that greenboot rolls the OS back, only if Orlop itself does not work. An older
# OS would cure neither a full disk nor a late snapshot, and --boot-check ignores those.

systemctl is-enabled --quiet orlop.service || exit 0
exec /usr/bin/orlop status --boot-check --wait 10m
