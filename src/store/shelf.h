// The folder of one kind's items. It counts its changes, so that the operations of a burst share a
// flush, and one with nothing to do is free. Any thread may use it.
#pragma once

#include "base/err.h"

struct shelf;

// Borrows `fd`. The folder counts as changed, since an Orlop that was killed may have left it so.
struct shelf *shelf_new(int fd);
void shelf_free(struct shelf *shelf);

// Around each rename into or out of the folder. They keep errno.
void shelf_begin_change(struct shelf *shelf);
void shelf_end_change(struct shelf *shelf);
// Makes durable every change whose effect the caller can have seen.
int shelf_flush(struct shelf *shelf, struct err *err);
