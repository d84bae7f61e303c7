// The file is a sparse hash table of pages. A page's first choice of slot is its own number, so
// inodes that a filesystem handed out in a run are also read and written in order.
#include "tree/copy/notes.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"

// The slots span 512 GiB, which every filesystem allows.
enum { PAGE_BYTES = 4096, SLOTS = 1 << 27 };

struct page {
    uint64_t key; // its number plus one, so that a hole is an empty slot
    char notes[PAGE_BYTES - sizeof(uint64_t)];
};

struct cached_page {
    uint64_t key;
    struct page *page;
    off_t offset; // in the file, or -1 if it has never been there
    bool is_dirty;
};

static size_t notes_per_page(const struct notes *notes)
{
    return sizeof((struct page){0}).notes / notes->note_size;
}

static void fail(struct notes *notes, int negative_errno)
{
    notes->error = notes->error ? notes->error : negative_errno;
}

static void read_page(struct notes *notes, off_t offset, struct page *ret)
{
    ssize_t got = pread(notes->fd, ret, sizeof *ret, offset);
    if (got < 0)
        fail(notes, -errno);
    if (got != sizeof *ret)
        memset(ret, 0, sizeof *ret);
}

// Reads the key's slot, or the empty one where it belongs, and returns its offset.
static off_t find_slot(struct notes *notes, uint64_t key, struct page *ret)
{
    for (uint64_t slot = key;; slot += notes->stride) {
        off_t offset = (off_t)(slot % SLOTS) * PAGE_BYTES;
        read_page(notes, offset, ret);
        if (!ret->key || ret->key == key)
            return offset;
    }
}

static void open_file(struct notes *notes)
{
    notes->fd = openat(notes->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    // A store on a filesystem without nameless files still has to be copied.
    if (notes->fd < 0 && errno == EOPNOTSUPP)
        notes->fd = memfd_create("notes", MFD_CLOEXEC);
    if (notes->fd < 0)
        fail(notes, -errno);
    random_bytes(&notes->stride, sizeof notes->stride);
    notes->stride |= 1;
}

static void write_back(struct notes *notes, struct cached_page *cached)
{
    if (cached->is_dirty && notes->fd < 0)
        open_file(notes);
    if (!cached->is_dirty || notes->error)
        return;
    if (cached->offset < 0)
        cached->offset = find_slot(notes, cached->key, &(struct page){0});
    fail(notes, file_write_at(notes->fd, cached->page, PAGE_BYTES, cached->offset));
    cached->is_dirty = false;
}

static size_t make_room(struct notes *notes)
{
    if (!notes->pages)
        notes->pages = xmalloc(notes->most_pages * sizeof *notes->pages);
    if (notes->count < notes->most_pages) {
        notes->pages[notes->count].page = xmalloc(sizeof(struct page));
        return notes->count++;
    }
    size_t victim = notes->next_victim;
    notes->next_victim = victim + 1 < notes->count ? victim + 1 : 0;
    write_back(notes, &notes->pages[victim]);
    return victim;
}

static struct cached_page *load(struct notes *notes, uint64_t key)
{
    if (notes->count && notes->pages[notes->latest].key == key)
        return &notes->pages[notes->latest];
    for (notes->latest = 0; notes->latest < notes->count; notes->latest++)
        if (notes->pages[notes->latest].key == key)
            return &notes->pages[notes->latest];

    notes->latest = make_room(notes);
    struct cached_page *cached = &notes->pages[notes->latest];
    struct page *page = memset(cached->page, 0, sizeof *page);
    off_t offset = notes->fd < 0 ? -1 : find_slot(notes, key, page);
    // An empty slot may be taken by another page before this one is written.
    *cached = (struct cached_page){.key = key, .page = page, .offset = page->key ? offset : -1};
    page->key = key;
    return cached;
}

static char *locate(struct notes *notes, uint64_t number, bool for_writing)
{
    struct cached_page *cached = load(notes, number / notes_per_page(notes) + 1);
    cached->is_dirty |= for_writing;
    return cached->page->notes + number % notes_per_page(notes) * notes->note_size;
}

void notes_get(struct notes *notes, uint64_t number, void *ret_note)
{
    memcpy(ret_note, locate(notes, number, false), notes->note_size);
    if (notes->error)
        memset(ret_note, 0, notes->note_size);
}

void notes_put(struct notes *notes, uint64_t number, const void *note)
{
    memcpy(locate(notes, number, true), note, notes->note_size);
}

static void visit_page(const struct notes *notes, const struct page *page,
                       void (*visit)(void *context, uint64_t number, const void *note),
                       void *context)
{
    size_t count = notes_per_page(notes);
    for (size_t i = 0; page->key && !notes->error && i < count; i++)
        visit(context, (page->key - 1) * count + i, page->notes + i * notes->note_size);
}

void notes_visit(struct notes *notes,
                 void (*visit)(void *context, uint64_t number, const void *note), void *context)
{
    for (size_t i = 0; i < notes->count; i++) {
        if (notes->fd < 0)
            visit_page(notes, notes->pages[i].page, visit, context);
        else
            write_back(notes, &notes->pages[i]);
    }
    struct page page;
    for (off_t offset = 0; notes->fd >= 0 && (offset = lseek(notes->fd, offset, SEEK_DATA)) >= 0;
         offset += PAGE_BYTES) {
        read_page(notes, offset, &page);
        visit_page(notes, &page, visit, context);
    }
}

int notes_check(const struct notes *notes, struct err *err)
{
    if (!notes->error)
        return 0;
    return err_set(err, notes->error, "keep notes on the copy in a temporary file: %s",
                   strerror(-notes->error));
}

void notes_free(struct notes *notes)
{
    while (notes->count)
        free(notes->pages[--notes->count].page);
    free(notes->pages);
    fd_close(&notes->fd);
    *notes = (struct notes){.dir_fd = notes->dir_fd,
                            .note_size = notes->note_size,
                            .most_pages = notes->most_pages,
                            .fd = -1};
}
