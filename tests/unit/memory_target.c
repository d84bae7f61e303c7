#include "memory_target.h"

#include <endian.h>

#include "restic/pack_header.h"

const struct key_bytes memory_key = {"the cipher's key of 32 bytes ...", "a key for the IV",
                                     "a key for Poly.."};

struct memory_file {
    struct memory_file *next;
    struct file_name name;
    const char *bytes;
    int64_t size;
};

struct memory_target {
    struct target target;
    struct arena arena;
    struct memory_file *files;
};

static struct memory_file **find(struct target *target, const struct file_name *name)
{
    struct memory_file **file = &((struct memory_target *)target)->files;
    while (*file && ((*file)->name.type != name->type ||
                     (name->type != FILE_CONFIG && !digest_equal(&(*file)->name.id, &name->id))))
        file = &(*file)->next;
    return file;
}

static int put_file(struct target *target, const struct file_name *name, struct span bytes,
                    struct err *err)
{
    struct arena *arena = &((struct memory_target *)target)->arena;
    struct memory_file **file = find(target, name);
    if (*file)
        return name->type == FILE_CONFIG ? err_set(err, -EEXIST, "there is a config") : 0;
    *file = ARENA_NEW(arena, struct memory_file);
    **file = (struct memory_file){
        NULL, *name,
        arena_strndup(arena, spool_view(bytes.spool, bytes.offset, (size_t)bytes.size),
                      (size_t)bytes.size),
        bytes.size};
    return 0;
}

static int64_t file_size(struct target *target, const struct file_name *name, struct err *err)
{
    const struct memory_file *file = *find(target, name);
    return file ? file->size : err_set(err, -ENOENT, "there is no such file");
}

static int get_file(struct target *target, const struct file_name *name, int64_t offset,
                    int64_t size, struct spool *out, struct err *err)
{
    int64_t whole = file_size(target, name, err);
    if (whole < 0)
        return (int)whole;
    if (offset < 0 ? whole > size : offset + size > whole)
        return err_set(err, offset < 0 ? -EFBIG : -EBADMSG, "the file has another size");
    spool_add(out, (*find(target, name))->bytes + (offset < 0 ? 0 : offset),
              (size_t)(offset < 0 ? whole : size));
    return 0;
}

static int remove_file(struct target *target, const struct file_name *name, struct err *err)
{
    struct memory_file **file = find(target, name);
    *file = *file ? (*file)->next : NULL;
    return 0;
}

static int list_files(struct target *target, enum file_type type, struct spool *out,
                      struct err *err)
{
    for (struct memory_file *file = ((struct memory_target *)target)->files; file;
         file = file->next)
        if (file->name.type == type)
            spool_add(out, &(struct listed_file){file->name.id, file->size},
                      sizeof(struct listed_file));
    return 0;
}

static void close_target(struct target *target)
{
    arena_free(&((struct memory_target *)target)->arena);
    free(target);
}

struct repository memory_repository(void)
{
    static const struct target_type type = {.put = put_file,
                                            .get = get_file,
                                            .size = file_size,
                                            .remove = remove_file,
                                            .list = list_files,
                                            .close = close_target};
    struct memory_target *memory = xzalloc(sizeof *memory);
    memory->target = (struct target){&type, "memory"};
    return (struct repository){&memory->target, .holder = "tester",
                               .key = seal_key_new(&memory_key)};
}

struct span span_of(struct spool *spool, const void *bytes, size_t size)
{
    spool_truncate(spool, 0);
    spool_add(spool, bytes, size);
    return spool_from(spool, 0);
}

static struct digest put_spool(struct repository *repository, enum file_type type,
                               struct spool *bytes)
{
    struct digest id;
    if (repository_put(repository, type, spool_from(bytes, 0), &id, &(struct err){0}) < 0)
        abort();
    return id;
}

struct digest memory_put(struct repository *repository, enum file_type type, const void *bytes,
                         size_t size)
{
    auto_spool struct spool file = {0};
    return put_spool(repository, type, span_of(&file, bytes, size).spool);
}

struct digest memory_put_sealed(struct repository *repository, enum file_type type,
                                const void *bytes, size_t size)
{
    auto_spool struct spool plain = {0}, sealed = {0};
    seal(&repository->key, span_of(&plain, bytes, size), &sealed);
    return put_spool(repository, type, &sealed);
}

void memory_end_pack(const struct repository *repository, struct span header, struct spool *pack)
{
    seal(&repository->key, header, pack);
    spool_add(pack, &(uint32_t){htole32((uint32_t)header.size + SEAL_OVERHEAD)}, sizeof(uint32_t));
}

struct digest memory_put_blob(struct repository *repository, enum blob_type type, const void *bytes,
                              size_t size)
{
    auto_spool struct spool plain = {0}, header = {0}, pack = {0};
    const struct pack_entry entry = {sha256_of(bytes, size), type,
                                     .length = (uint32_t)size + SEAL_OVERHEAD};
    seal(&repository->key, span_of(&plain, bytes, size), &pack);
    pack_header_add(&header, &entry);
    memory_end_pack(repository, spool_from(&header, 0), &pack);
    const struct digest id = put_spool(repository, FILE_PACK, &pack);
    if (index_adopt_pack(repository, &id, -1, false, &(struct err){0}) < 0)
        abort();
    return entry.id;
}
